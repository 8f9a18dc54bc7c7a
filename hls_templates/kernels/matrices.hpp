// Products of two activations, and transpositions. A product's right operand comes through `transpose`, its left one
// through `repeat_runs`, and `multiply_pairs` sums what they give.
#ifndef CONVLOOM_MATRICES_HPP
#define CONVLOOM_MATRICES_HPP

#include "accumulate.hpp"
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
    if (!filling) {  // the read comes first: after the write, it would get a multiplexer to bypass the RAM
      const typename Config::Out beat =
          block[row_start.value() + group_start.value() + column_start.value() + step.value()];
      push(out, beat);
      filling = step.step() && row_start.step(kRowBeats) && group_start.step(kGroupBeats) &&
                column_start.step(kRunBeats) && copy.step();
      if (filling && number.step()) frame.step();
    } else {
      block[written.value()] = pop(in);
      filling = !written.step();
    }
  }
}

// A convolution's multiplier array, whose weights come on a stream. A sum takes kSteps beats of each side.
// Lanes:  as in accumulate, with one pixel, group and tap.
// Right:  by product and output. -128 counts as -127, as DSP packing needs.
// Cycles: one for each pair of beats. No storage.
template <typename Config>
void multiply_pairs(Stream<typename Config::In>& left, Stream<typename Config::Right>& right,
                    Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kWeights = Products<Config>::kWeights;
  using Weight = Int<Config::kWeightBits>;
  Array<Int<Config::kSumBits>, Config::kOutLanes> sums;
  place(sums, InRegisters());
  Counter<Config::kSteps> step;
  Counter<Config::kCycles / Config::kSteps> result;

pair_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const typename Config::In left_beat = pop(left);
    Int<Config::kBits> operands[Config::kInLanes];
#pragma HLS array_partition variable=operands type=complete dim=1
    for (int i = 0; i < Config::kInLanes; ++i) {
#pragma HLS unroll
      operands[i] = left_beat.lane[i];
    }
    const typename Config::Right right_beat = pop(right);
    Weight weights[kWeights];
#pragma HLS array_partition variable=weights type=complete dim=1
    for (int i = 0; i < kWeights; ++i) {
#pragma HLS unroll
      const Weight code = right_beat.lane[i];
      weights[i] = code | Weight(code == -128);
    }

    const typename Config::Out beat = add_products<Config>(weights, operands, step.first(), sums);
    if (step.last()) push(out, beat);
    if (step.step() && result.step()) frame.step();
  }
}

}  // namespace convloom

#endif
