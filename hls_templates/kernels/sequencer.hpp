// A whole network on a few multipliers and one requantizer, for rates at which a stage for each layer would be idle.
// It works through a table of loop nests. One copies the frame into the map memory, each of the others makes a
// layer or a rectangle of one, and the last sends the result. No nest reads an address that it writes.
//
// Nest:    row, column, group, block of up to kLanes outputs; and for each block kernel row, kernel column, channel.
//          Where a loop steps, the address jumps by that loop's field, which also undoes the loops within it.
// Lanes:   they share a value. Their sums then leave one by one, while the next block's grow.
//          Pools, sums of two branches and copies have no weights: they use the first lane, and two factors.
// Cycles:  one for each step, and the pipeline drains between two nests.
// Storage: the live maps, a value to a word; all weights; and a row of the requantizer's tables for each channel.
//          The tool rounds a memory's depth up to a power of two, so the first two lie in pages of such a depth.
#ifndef CONVLOOM_SEQUENCER_HPP
#define CONVLOOM_SEQUENCER_HPP

#include "arithmetic.hpp"
#include "memory.hpp"

namespace convloom {

template <typename Config>
using Nest = int[Config::kFields];

// Addresses and coordinates wrap, so a step back needs no sign, and one comparison finds the padding on either side.
template <int Bits>
int wrapped(int value) {
#pragma HLS inline
  return value & ((1 << Bits) - 1);
}

// Counts from 0 to a field of the nest, and wraps.
template <int Bits>
class NestCounter {
 public:
  NestCounter() : value_(0) {
#pragma HLS inline
  }

  int value() const {
#pragma HLS inline
    return value_;
  }

  // Returns the carry for the next counter.
  bool step(bool carry, int last) {
#pragma HLS inline
    const bool wraps = value() == wrapped<Bits>(last);
    if (carry) value_ = wraps ? 0 : value() + 1;
    return carry && wraps;
  }

 private:
  Index<Bits> value_;
};

// Each page of the map memory has one read and one write in an iteration, at a fixed index.
template <typename Config, typename Maps>
Int<Config::kBits> read_map(const Maps& maps, int address) {
#pragma HLS inline
  const int wanted = Config::kMapPages > 1 ? address >> Config::kMapPageBits : 0;
  Int<Config::kBits> found[Config::kMapPages];
#pragma HLS array_partition variable=found type=complete dim=1
  for (int page = 0; page < Config::kMapPages; ++page) {
#pragma HLS unroll
    if (page != wanted) continue;
    const Beat<Config::kBits, 1> word = maps[page][wrapped<Config::kMapPageBits>(address)];
    found[page] = word.lane[0];
  }
  return found[wanted];
}

template <typename Config, typename Maps>
void write_map(Maps& maps, int address, Int<Config::kBits> value) {
#pragma HLS inline
  Beat<Config::kBits, 1> word;
  word.lane[0] = value;
  for (int page = 0; page < Config::kMapPages; ++page) {
#pragma HLS unroll
    if (page == address >> Config::kMapPageBits) maps[page][wrapped<Config::kMapPageBits>(address)] = word;
  }
}

// One step of every lane. The first row of weights holds zeros, and serves the nests that have none.
template <typename Config, typename Sums>
void grow_sums(const Nest<Config>& nest, Int<Config::kBits> value, int weight_row, int factor, bool opens, Sums& sums) {
#pragma HLS inline
  constexpr int kBits = Config::kBits, kWeightBits = Config::kWeightBits, kFactorBits = Config::kFactorBits;
  using Sum = Int<Config::kSumBits>;
  Int<kWeightBits> pages[Config::kWeightPages * Config::kLanes], weights[Config::kLanes];
#pragma HLS array_partition variable=pages type=complete dim=1
#pragma HLS array_partition variable=weights type=complete dim=1
  Config::Weights::read(wrapped<Config::kWeightPageBits>(weight_row), pages);
  for (int lane = 0; lane < Config::kLanes; ++lane) {
#pragma HLS unroll
    Int<kWeightBits> choices[Config::kWeightPages];
#pragma HLS array_partition variable=choices type=complete dim=1
    for (int page = 0; page < Config::kWeightPages; ++page) {
#pragma HLS unroll
      choices[page] = pages[page * Config::kLanes + lane];
    }
    weights[lane] = choices[Config::kWeightPages > 1 ? weight_row >> Config::kWeightPageBits : 0];
  }
  const Int<kFactorBits> first_weight = Int<kFactorBits>(weights[0]) | low_bits<kFactorBits, 32>(factor);
  for (int lane = 0; lane < Config::kLanes; ++lane) {
#pragma HLS unroll
    Sum product;
    if (lane == 0) {
      product = multiply_in<Config::kInLuts, kFactorBits, kBits>(first_weight, value);
    } else {
      product = multiply_in<Config::kInLuts, kWeightBits, kBits>(weights[lane], value);
    }
    const Sum before = sums[lane];
    Sum sum = product;
    if (lane == 0 && Config::kMaxPools && (nest[Config::kTakesMaximum] & 1)) {
      if (!opens && low_bits<kBits, Config::kSumBits>(before) > low_bits<kBits, Config::kSumBits>(product)) sum = before;
    } else if (!opens) {
      sum = before + product;
    }
    sums[lane] = sum;
  }
}

// As in requantize.hpp. The shifts and offsets have a row for each nest, unless some channel has its own.
template <typename Config>
Int<Config::kCodeBits> nest_code(const Nest<Config>& nest, int number, int row, Int<Config::kSumBits> sum) {
#pragma HLS inline
  constexpr int kBiasedBits = Config::kBiasedBits, kKeptBits = Config::kKeptBits, kTieBits = Config::kTieBits;
  Int<kBiasedBits> bias[1];
  Int<kMultiplierBits> multipliers[1 + Config::kSloped];
#pragma HLS array_partition variable=multipliers type=complete dim=1
  Int<kScaledBits> offset[1];
  int shift[1];
  Config::Biases::read(row, bias);
  Config::Multipliers::read(row, multipliers);
  Config::Offsets::read(Config::kOwnRoundings ? row : number, offset);
  Config::Shifts::read(Config::kOwnRoundings ? row : number, shift);

  const Int<kBiasedBits> biased = Int<kBiasedBits>(sum) + bias[0];
  const Int<kKeptBits> kept = biased >> wrapped<Config::kDropBits>(nest[Config::kDrop]);
  Int<kMultiplierBits> multiplier = multipliers[0];
  if (Config::kSloped && kept < 0) multiplier = multipliers[Config::kSloped];
  const Int<kScaledBits> scaled = scale_in<Config::kInLuts, kKeptBits>(offset[0], kept, multiplier);
  return clamp_code<Config::kCodeBits, kScaledBits - Config::kMinShift, kTieBits>(
      fixed_point<kScaledBits, Config::kMinShift, kTieBits>(scaled, wrapped<Config::kShiftBits>(shift[0])),
      static_cast<int>(low_bits<Config::kCodeBits, 32>(nest[Config::kLow])),
      static_cast<int>(low_bits<Config::kCodeBits, 32>(nest[Config::kHigh])), wrapped<kTieBits>(nest[Config::kTieMask]),
      nest[Config::kTieParity] & 1);
}

template <typename Config>
void run_nests(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kLanes = Config::kLanes, kAddressBits = Config::kAddressBits, kSideBits = Config::kSideBits;
  constexpr int kWeightRowBits = Config::kWeightRowBits, kTableRowBits = Config::kTableRowBits;
  using Value = Beat<Config::kBits, 1>;
  using Sum = Int<Config::kSumBits>;
  Array<Value, Config::kMapPages, Config::kMapPageWords> maps;
#pragma HLS array_partition variable=maps type=complete dim=1
  place(maps, typename Config::MapsPlace());
  Array<Sum, kLanes> sums, leaving;
  place(sums, InRegisters());
  place(leaving, InRegisters());
  Counter<Config::kNests> number;

each_nest:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=Config::kNests max=Config::kNests
    Nest<Config> nest;
#pragma HLS array_partition variable=nest type=complete dim=1
    Config::Nests::read(number.value(), nest);
    const bool receives = number.first(), sends = number.last();

    NestCounter<Config::kChannelBits> channel;
    NestCounter<Config::kKernelBits> kernel_column, kernel_row;
    NestCounter<Config::kBlockBits> block, group;
    NestCounter<kSideBits> column, row;
    Index<kAddressBits> address = wrapped<kAddressBits>(nest[Config::kFirstAddress]);
    Index<kAddressBits> pixel_address = wrapped<kAddressBits>(nest[Config::kOutAddress]), out_address = 0;
    Index<kSideBits> first_x = wrapped<kSideBits>(nest[Config::kFirstX]), x = first_x;
    Index<kSideBits> first_y = wrapped<kSideBits>(nest[Config::kFirstY]), y = first_y;
    Index<kWeightRowBits> weight_row = wrapped<kWeightRowBits>(nest[Config::kWeightRow]);
    Index<kTableRowBits> table_row = 0;
    Index<bits_for(kLanes)> due = 0;  // sums that have yet to leave
    bool steps = true, opens_sums = true, opens_pixel = true;

  nest_steps:
    for (Countdown<Config::kStepBits> left(wrapped<Config::kStepBits>(nest[Config::kSteps])); left.pending(); left.step()) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=1 max=Config::kCycles
#pragma HLS dependence variable=maps type=inter false
#pragma HLS dependence variable=maps type=intra false
      if (steps) {
        int fill[1];
        Config::Fills::read(nest[Config::kFillsVary] & 1 ? channel.value() + 1 : 0, fill);
        Int<Config::kBits> value = low_bits<Config::kBits, 32>(fill[0] | nest[Config::kFill]);
        const bool inside = static_cast<int>(x) < wrapped<kSideBits>(nest[Config::kWidth]) &&
                            static_cast<int>(y) < wrapped<kSideBits>(nest[Config::kHeight]);
        if (receives) {
          const typename Config::In beat = pop(in);
          value = beat.lane[0];
        } else if (inside) {
          value = read_map<Config>(maps, address);
        }
        int factor = nest[Config::kOtherFactor];
        if (kernel_column.value() == 0) factor = nest[Config::kFirstFactor];
        grow_sums<Config>(nest, value, weight_row, factor, opens_sums, sums);

        const bool ends_tap = channel.step(true, nest[Config::kLastChannel]);
        const bool ends_kernel_row = kernel_column.step(ends_tap, nest[Config::kLastKernelColumn]);
        const bool ends_block = kernel_row.step(ends_kernel_row, nest[Config::kLastKernelRow]);
        const bool ends_group = block.step(ends_block, nest[Config::kLastBlock]);
        const bool ends_pixel = group.step(ends_group, nest[Config::kLastGroup]);
        const bool ends_row = column.step(ends_pixel, nest[Config::kLastColumn]);
        steps = !row.step(ends_row, nest[Config::kLastRow]);

        if (ends_block) {
          for (int lane = 0; lane < kLanes; ++lane) {
#pragma HLS unroll
            const Sum sum = sums[lane];
            leaving[lane] = sum;
          }
          due = wrapped<bits_for(kLanes)>(nest[Config::kBlockLanes]);
          if (opens_pixel) out_address = pixel_address;
          if (opens_pixel) table_row = wrapped<kTableRowBits>(nest[Config::kTableRow]);
          opens_pixel = ends_pixel;
        }
        opens_sums = ends_block;

        int jump = 1, out_jump = nest[Config::kOutColumnJump];
        if (ends_tap) jump = nest[Config::kKernelColumnJump];
        if (ends_kernel_row) jump = nest[Config::kKernelRowJump];
        if (ends_block) jump = nest[Config::kBlockJump];
        if (ends_group) jump = nest[Config::kGroupJump];
        if (ends_pixel) jump = nest[Config::kColumnJump];
        if (ends_row) jump = nest[Config::kRowJump];
        if (ends_row) out_jump = nest[Config::kOutRowJump];
        address = wrapped<kAddressBits>(static_cast<int>(address) + jump);
        if (ends_pixel) pixel_address = wrapped<kAddressBits>(static_cast<int>(pixel_address) + out_jump);
        const int next_weights = static_cast<int>(weight_row) + (nest[Config::kHasWeights] & 1);
        weight_row = wrapped<kWeightRowBits>(ends_pixel ? static_cast<int>(nest[Config::kWeightRow]) : next_weights);

        if (ends_pixel) first_x = wrapped<kSideBits>(static_cast<int>(first_x) + nest[Config::kColumnStride]);
        if (ends_row) first_x = wrapped<kSideBits>(nest[Config::kFirstX]);
        if (ends_row) first_y = wrapped<kSideBits>(static_cast<int>(first_y) + nest[Config::kRowStride]);
        if (ends_tap) x = wrapped<kSideBits>(static_cast<int>(x) + nest[Config::kColumnDilation]);
        if (ends_kernel_row) x = first_x;
        if (ends_kernel_row) y = wrapped<kSideBits>(static_cast<int>(y) + nest[Config::kRowDilation]);
        if (ends_block) y = first_y;
      }

      if (due != 0) {
        const Int<Config::kCodeBits> code = nest_code<Config>(nest, number.value(), table_row, leaving[0]);
        if (sends) {
          typename Config::Out beat;
          beat.lane[0] = low_bits<Config::kOutBits, Config::kCodeBits>(code);
          push(out, beat);
        } else {
          write_map<Config>(maps, out_address, low_bits<Config::kBits, Config::kCodeBits>(code));
        }
        for (int lane = 0; lane + 1 < kLanes; ++lane) {
#pragma HLS unroll
          const Sum sum = leaving[lane + 1];
          leaving[lane] = sum;
        }
        due = static_cast<int>(due) - 1;
        out_address = wrapped<kAddressBits>(static_cast<int>(out_address) + 1);
        table_row = wrapped<kTableRowBits>(static_cast<int>(table_row) + 1);
      }
    }
    if (number.step()) frame.step();
  }
}

}  // namespace convloom

#endif
