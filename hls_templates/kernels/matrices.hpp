// Products of two activations, and transpositions. A product's right operand comes through `transpose`, its left one
// through `repeat_runs`, and `multiply_pairs` sums what they give.
#ifndef CONVLOOM_MATRICES_HPP
#define CONVLOOM_MATRICES_HPP

#include "arithmetic.hpp"
#include "memory.hpp"

namespace convloom {

// Takes a block of kRows x kColumns runs, each of kRunBeats, and then gives it column by column, kTimes over.
// With kGroups, each row holds so many blocks' columns in turn, and each column leaves as their rows in turn.
// Cycles:  for each of kBlocks, one for each beat in and then one for each beat out.
// Storage: one block.
template <typename Config>
void transpose(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kRunBeats = Config::kRunBeats, kGroupBeats = Config::kColumns * kRunBeats;
  constexpr int kRowBeats = Config::kGroups * kGroupBeats, kBeats = Config::kRows * kRowBeats;
  Array<typename Config::In, kBeats> block;
  place(block, typename Config::BlockPlace());
  Counter<kBeats> written;
  Counter<kRunBeats> step;
  Counter<kBeats - kRowBeats + 1> row_start;
  Counter<kRowBeats - kGroupBeats + 1> group_start;
  Counter<kGroupBeats - kRunBeats + 1> column_start;
  Counter<Config::kTimes> copy;
  Counter<Config::kBlocks> number;
  bool filling = true;

transpose_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
#pragma HLS dependence variable=block type=inter direction=RAW true distance=Config::kDistance
    if (filling) {
      block[written.value()] = pop(in);
      filling = !written.step();
    } else {
      const typename Config::Out beat =
          block[row_start.value() + group_start.value() + column_start.value() + step.value()];
      push(out, beat);
      filling = step.step() && row_start.step(kRowBeats) && group_start.step(kGroupBeats) &&
                column_start.step(kRunBeats) && copy.step();
      if (filling && number.step()) frame.step();
    }
  }
}

// Sums of products of two streams, over kSteps beats of each. Each of kOutLanes sums gains kInLanes products in a step.
// Right:  by product and sum. The sums share the left beat. -128 counts as -127.
// Cycles: one for each beat in. One DSP for each product.
template <typename Config>
void multiply_pairs(Stream<typename Config::In>& left, Stream<typename Config::Right>& right,
                    Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kOutLanes = Config::kOutLanes;
  using Sum = Int<Config::kSumBits>;
  using Weight = Int<Config::kRightBits>;
  Array<Sum, kOutLanes> sums;
  place(sums, InRegisters());
  Counter<Config::kSteps> step;
  Counter<Config::kCycles / Config::kSteps> result;

pair_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const typename Config::In operands = pop(left);
    const typename Config::Right weights = pop(right);
    typename Config::Out beat;
    for (int o = 0; o < kOutLanes; ++o) {
#pragma HLS unroll
      Sum share = 0;
      for (int i = 0; i < Config::kInLanes; ++i) {
#pragma HLS unroll
        const Weight code = weights.lane[i * kOutLanes + o];
        const Weight weight = code | Int<2>(code == -128);
        share = share + multiply_in_dsp<Config::kRightBits, Config::kBits>(weight, operands.lane[i]);
      }
      const Sum before = sums[o];
      beat.lane[o] = (step.first() ? Sum(0) : before) + share;
      sums[o] = beat.lane[o];
    }
    if (step.last()) push(out, beat);
    if (step.step() && result.step()) frame.step();
  }
}

}  // namespace convloom

#endif
