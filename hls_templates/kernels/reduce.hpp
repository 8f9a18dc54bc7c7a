// One code for each group of a pixel's channels: their sum, their maximum or the sum of their squares.
// Order:   a beat holds kLanes channels of one group, or kGroupLanes whole groups.
// Cycles:  one for each beat in. A group's last of kFolds beats gives its code.
// Storage: a running total.
#ifndef CONVLOOM_REDUCE_HPP
#define CONVLOOM_REDUCE_HPP

#include "arithmetic.hpp"
#include "logarithm.hpp"
#include "pool.hpp"

namespace convloom {

// What one channel gives to its total. A square takes a DSP. Otherwise the zero points come off the total.
template <typename Config>
Int<Config::kTotalBits> reduced_term(Int<Config::kBits> code) {
#pragma HLS inline
  constexpr int kCentredBits = Config::kBits + 1;
  if (!Config::kSquares) return code;
  const Int<kCentredBits> centred = Int<kCentredBits>(code) - Config::kZero;
  return multiply_in_dsp<kCentredBits, kCentredBits>(centred, centred);
}

// A multiplier other than 1 takes a DSP.
template <typename Config>
Int<Config::kOutBits> reduced_code(Int<Config::kTotalBits> total) {
#pragma HLS inline
  constexpr int kBits = Config::kTotalBits;
  const Int<kBits> centred = total - Config::kTotalZero;
  Int<kScaledBits> scaled = centred;
  if (Config::kLogarithmic) {
    scaled = shift_left<kScaledBits, kLogarithmShift>(Int<kScaledBits>(logarithm<kBits>(centred)));
  } else if (Config::kMultiplier != 1) {
    scaled = multiply_in_dsp<kBits, kMultiplierBits>(centred, Config::kMultiplier);
  }
  return to_code<Config>(scaled + Config::kOffset);
}

template <typename Config>
void reduce_channels(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kLanes = Config::kLanes;
  using Total = Int<Config::kTotalBits>;
  Total running = 0;
  Counter<Config::kFolds> fold;
  Counter<Config::kCycles / Config::kFolds> result;

reduce_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const typename Config::In beat = pop(in);
    typename Config::Out codes;
    for (int group = 0; group < Config::kGroupLanes; ++group) {
#pragma HLS unroll
      Total tree[2 * kLanes];
#pragma HLS array_partition variable=tree type=complete dim=1
      for (int i = 0; i < kLanes; ++i) {
#pragma HLS unroll
        tree[kLanes + i] = reduced_term<Config>(beat.lane[group * kLanes + i]);
      }
      const Total share = combine_leaves<Config, kLanes>(tree);
      running = fold.first() ? share : combine<Config>(running, share);
      codes.lane[group] = reduced_code<Config>(running);
    }
    if (fold.last()) push(out, codes);
    if (fold.step() && result.step()) frame.step();
  }
}

}  // namespace convloom

#endif
