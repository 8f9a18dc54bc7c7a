// Sums to codes: add the bias, multiply, round and clamp. Sums finish rarely, so a wide beat of them
// goes through kLanes DSPs in several steps. Spare output lanes and pixels are dropped at no cost.
//
// In:      row, position, channel fold; a beat is kInLanes channels of kPixels pixels.
// Out:     row, position, channel fold, pixel; kLanes channels per beat.
// Cycles:  kHeight * kWidth * ceil(kChannels / kLanes) per frame.
// Storage: a bias and a multiplier for each channel. Where they differ at the borders, the tables have
//          a block of rows for each zone of the picture. If kSloped, the second half of each row of
//          multipliers is for negative values: that is a LeakyReLU or PReLU.
#ifndef CONVLOOM_REQUANTIZE_HPP
#define CONVLOOM_REQUANTIZE_HPP

#include "arithmetic.hpp"
#include "memory.hpp"

namespace convloom {

template <typename Config>
Int<Config::kOutBits> requantize_value(Int<Config::kBits> sum, Int<Config::kBiasedBits> bias,
                                       Int<kMultiplierBits> if_positive, Int<kMultiplierBits> if_negative) {
#pragma HLS inline
  constexpr int kKeptBits = Config::kBiasedBits - Config::kDropBits;
  static_assert(kKeptBits <= 25, "the product must fit one DSP");
  const Int<Config::kBiasedBits> biased = Int<Config::kBiasedBits>(sum) + bias;
  const Int<kKeptBits> kept = biased >> Config::kDropBits;
  const Int<kMultiplierBits> multiplier = Config::kSloped && kept < 0 ? if_negative : if_positive;
  return to_code<Config>(mac<kScaledBits, kKeptBits, kMultiplierBits>(Config::kOffset, kept, multiplier));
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
  constexpr int kFirstNegative = Config::kSloped ? kLanes : 0;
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
    if (part.first() && pixel.first()) {
      const typename Config::In beat = pop(in);
      for (int p = 0; p < Config::kPixels; ++p) {
#pragma HLS unroll
        for (int i = 0; i < kParts * kLanes; ++i) {
#pragma HLS unroll
          sums[p][i / kLanes][i % kLanes] = i < Config::kInLanes ? beat.lane[p * Config::kInLanes + i] : Sum(0);
        }
      }
    }

    int row_zone[1], column_zone[1];
    Config::RowZones::read(row.value(), row_zone);
    Config::ColumnZones::read(position_start.value() + pixel.value(), column_zone);
    const int table_row = row_zone[0] + column_zone[0] + fold_start.value() + part.value();
    Int<Config::kBiasedBits> biases[kLanes];
#pragma HLS array_partition variable=biases type=complete dim=1
    Int<kMultiplierBits> multipliers[kFirstNegative + kLanes];
#pragma HLS array_partition variable=multipliers type=complete dim=1
    Config::Biases::read(table_row, biases);
    Config::Multipliers::read(table_row, multipliers);

    typename Config::Out codes;
    for (int i = 0; i < kLanes; ++i) {
#pragma HLS unroll
      codes.lane[i] = requantize_value<Config>(sums[pixel.value()][part.value()][i], biases[i], multipliers[i],
                                               multipliers[kFirstNegative + i]);
    }
    push(out, codes);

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
