// Sums to codes, by a multiplier or by thresholds. Sums finish rarely, so a wide beat of them goes through
// kLanes lanes in several steps. Spare output lanes and pixels are dropped at no cost.
//
// In:      row, position, channel fold; a beat is kInLanes channels of kPixels pixels.
// Out:     row, position, channel fold, pixel; kLanes channels per beat.
// Cycles:  kHeight * kWidth * ceil(kChannels / kLanes) per frame.
// Storage: tables with a row for each kLanes channels. Where they differ at the borders, they have a block
//          of rows for each zone of the picture.
#ifndef CONVLOOM_REQUANTIZE_HPP
#define CONVLOOM_REQUANTIZE_HPP

#include "arithmetic.hpp"
#include "memory.hpp"

namespace convloom {

struct ByMultiplier {};
struct ByThresholds {};

// Adds the bias, multiplies, rounds and clamps, on one DSP for each lane unless kInLuts. If kSloped, the second half
// of each row of multipliers is for negative values: that is a LeakyReLU or PReLU. A channel may shift further than
// the layer's kShift, and have an offset of its own.
template <typename Config, int Lanes>
typename Config::Out to_codes(ByMultiplier, const Int<Config::kBits> (&sums)[Lanes], int row) {
#pragma HLS inline
  constexpr int kFirstNegative = Config::kSloped ? Lanes : 0;
  constexpr int kKeptBits = Config::kBiasedBits - Config::kDropBits;
  static_assert(kKeptBits <= 25, "the product must fit one DSP");
  Int<Config::kBiasedBits> biases[Lanes];
#pragma HLS array_partition variable=biases type=complete dim=1
  Int<kMultiplierBits> multipliers[kFirstNegative + Lanes];
#pragma HLS array_partition variable=multipliers type=complete dim=1
  Int<kScaledBits> offsets[Lanes];
#pragma HLS array_partition variable=offsets type=complete dim=1
  int shifts[Lanes];
#pragma HLS array_partition variable=shifts type=complete dim=1
  Config::Biases::read(row, biases);
  Config::Multipliers::read(row, multipliers);
  Config::Offsets::read(row, offsets);
  Config::Shifts::read(row, shifts);

  typename Config::Out codes;
  for (int i = 0; i < Lanes; ++i) {
#pragma HLS unroll
    const Int<Config::kBiasedBits> bias = biases[i];
    const Int<Config::kBiasedBits> biased = Int<Config::kBiasedBits>(sums[i]) + bias;
    const Int<kKeptBits> kept = biased >> Config::kDropBits;
    Int<kMultiplierBits> multiplier = multipliers[i];
    if (Config::kSloped && kept < 0) multiplier = multipliers[kFirstNegative + i];
    Int<kScaledBits> offset = Config::kOffset;
    if (Config::kOwnOffsets) offset = offsets[i];
    codes.lane[i] = to_code<Config>(scale_in<Config::kInLuts, kKeptBits>(offset, kept, multiplier),
                                    shifts[i] & ((1 << Config::kShiftBits) - 1));
  }
  return codes;
}

// A narrow code is the lowest one plus the number of thresholds that its sum reaches: a comparator for each,
// and no DSP. A row of the table has kThresholds for each lane.
template <typename Config, int Lanes>
typename Config::Out to_codes(ByThresholds, const Int<Config::kBits> (&sums)[Lanes], int row) {
#pragma HLS inline
  constexpr int kThresholds = Config::kThresholds;
  Int<Config::kBits + 1> thresholds[Lanes * kThresholds];
#pragma HLS array_partition variable=thresholds type=complete dim=1
  Config::Thresholds::read(row, thresholds);

  typename Config::Out codes;
  for (int i = 0; i < Lanes; ++i) {
#pragma HLS unroll
    int reached = 0;
    for (int level = 0; level < kThresholds; ++level) {
#pragma HLS unroll
      reached += sums[i] >= thresholds[i * kThresholds + level] ? 1 : 0;
    }
    codes.lane[i] = Config::kLow + reached;
  }
  return codes;
}

template <typename Sums, typename Sum, int Lanes>
void take_sums(const Sums& sums, int pixel, int part, Sum (&due)[Lanes]) {
#pragma HLS inline
  for (int i = 0; i < Lanes; ++i) {
#pragma HLS unroll
    const Sum sum = sums[pixel][part][i];
    due[i] = sum;
  }
}

template <typename Config>
void requantize(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kLanes = Config::kLanes;
  constexpr int kFolds = ceil_div(Config::kChannels, Config::kInLanes);
  constexpr int kParts = ceil_div(Config::kInLanes, kLanes);
  constexpr int kChannelBeats = ceil_div(Config::kChannels, kLanes);
  constexpr int kLastParts = kChannelBeats - (kFolds - 1) * kParts;
  constexpr int kPositions = ceil_div(Config::kWidth, Config::kPixels);
  constexpr int kLastPixels = Config::kWidth - (kPositions - 1) * Config::kPixels;
  static_assert(kFolds == 1 || Config::kInLanes % kLanes == 0, "kLanes must divide a fold's channels");
  using Sum = Int<Config::kBits>;

  Array<Sum, Config::kPixels, kParts, kLanes> sums;
  place(sums, InRegisters());
  Counter<kParts> part;
  Counter<Config::kPixels> pixel;
  Counter<kFolds> fold;
  Counter<kChannelBeats> fold_start;
  Counter<kPositions> position;
  Counter<Config::kWidth> position_start;
  Counter<Config::kHeight> row;

requantize_beats:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    // Arriving sums bypass the multiplexer of the held ones. Through it, every held bit would need one of its own.
    Sum due[kLanes];
#pragma HLS array_partition variable=due type=complete dim=1
    if (part.first() && pixel.first()) {
      const typename Config::In beat = pop(in);
      for (int p = 0; p < Config::kPixels; ++p) {
#pragma HLS unroll
        for (int i = 0; i < kParts * kLanes; ++i) {
#pragma HLS unroll
          sums[p][i / kLanes][i % kLanes] = i < Config::kInLanes ? beat.lane[p * Config::kInLanes + i] : Sum(0);
        }
      }
      take_sums(sums, 0, 0, due);
    } else {
      take_sums(sums, pixel.value(), part.value(), due);
    }

    int row_zone[1], column_zone[1];
    Config::RowZones::read(row.value(), row_zone);
    Config::ColumnZones::read(position_start.value() + pixel.value(), column_zone);
    const int table_row = row_zone[0] + column_zone[0] + fold_start.value() + part.value();
    push(out, to_codes<Config>(typename Config::Method(), due, table_row));

    if (part.step_unless(part.last() || (fold.last() && part.value() == kLastParts - 1)) &&
        pixel.step_unless(pixel.last() || (position.last() && pixel.value() == kLastPixels - 1)) &&
        fold_start.step_unless(fold.step(), kParts) &&
        position_start.step_unless(position.step(), Config::kPixels) && row.step()) {
      frame.step();
    }
  }
}

}  // namespace convloom

#endif
