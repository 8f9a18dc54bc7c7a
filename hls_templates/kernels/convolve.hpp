// The multiplier array of a convolution or dense layer: strided, dilated, grouped or depthwise.
//
// Lanes:   kPixels x kGroupLanes x kOutLanes sums grow at once, each by kWindowLanes x kInLanes products.
//          The window lanes run along the kernel's rows, so each row of weights meets its own image row.
//          Lanes need not divide their dimension: the spare ones have zero weights.
// In:      slide_window's beats, each read once.
// Out:     a beat of finished sums for each position, group fold and output fold, in that order.
// Cycles:  kPositions * kGroupFolds * kOutFolds * kInFolds * kWindowFolds per frame.
// Storage: the weights, one row for each step; and one position's operands, for the later output folds.
#ifndef CONVLOOM_CONVOLVE_HPP
#define CONVLOOM_CONVOLVE_HPP

#include "arithmetic.hpp"
#include "memory.hpp"

namespace convloom {

// Two dot products with one operand in common, on Length DSPs. The DSPs add up to Chain packed products
// among themselves; after more, the low sum could run into the high one.
template <int Length, int Shift, int Chain, int PairBits, int PairedBits, int SharedBits, int SumBits, int Paired,
          int Shared>
void add_dot_pair(const Int<PairedBits> (&paired)[Paired], int first_low, int first_high,
                  const Int<SharedBits> (&shared)[Shared], int first_shared,
                  Int<SumBits>& low_total, Int<SumBits>& high_total) {
#pragma HLS inline
  for (int start = 0; start < Length; start += Chain) {
#pragma HLS unroll
    Int<2 * Shift> both = 0;
    for (int link = 0; link < Chain; ++link) {
#pragma HLS unroll
      const int i = start + link;
      if (i >= Length) continue;  // not break: a loop with one exit is sure to unroll
      const Int<PairBits> pair = pack<PairBits, Shift, PairedBits>(paired[first_low + i], paired[first_high + i]);
      both = mac<2 * Shift, PairBits, SharedBits>(both, pair, shared[first_shared + i]);
    }
    Int<Shift> low, high;
    split<Shift>(both, low, high);
    low_total = low_total + low;
    high_total = high_total + high;
  }
}

// Four dot products of narrow operands on Length DSPs: two neighbouring rows of weights, each with the operands
// of two pixels. The weights lie twice as far apart as the operands, so no two products meet.
template <int Length, int Shift, int Chain, int WeightPairBits, int WeightBits, int Bits, int SumBits, int Weights,
          int Operands>
void add_dot_quad(const Int<WeightBits> (&weights)[Weights], int first_weight, int second_weight,
                  const Int<Bits> (&operands)[Operands], int first_operand, int second_operand,
                  Int<SumBits>& total00, Int<SumBits>& total01, Int<SumBits>& total10, Int<SumBits>& total11) {
#pragma HLS inline
  constexpr int kPairBits = Shift + Bits + 1;
  for (int start = 0; start < Length; start += Chain) {
#pragma HLS unroll
    Int<4 * Shift> all = 0;
    for (int link = 0; link < Chain; ++link) {
#pragma HLS unroll
      const int i = start + link;
      if (i >= Length) continue;
      const Int<WeightPairBits> wide =
          pack<WeightPairBits, 2 * Shift, WeightBits>(weights[first_weight + i], weights[second_weight + i]);
      const Int<kPairBits> narrow =
          pack<kPairBits, Shift, Bits>(operands[first_operand + i], operands[second_operand + i]);
      all = mac<4 * Shift, WeightPairBits, kPairBits>(all, wide, narrow);
    }
    Int<2 * Shift> first, second;
    split<2 * Shift>(all, first, second);
    Int<Shift> sum00, sum01, sum10, sum11;  // by weight, then pixel
    split<Shift>(first, sum00, sum01);
    split<Shift>(second, sum10, sum11);
    total00 = total00 + sum00;
    total01 = total01 + sum01;
    total10 = total10 + sum10;
    total11 = total11 + sum11;
  }
}

// This step's share of every sum. Neighbouring pixels share a weight, or neighbouring outputs share an input,
// two to a DSP, or both at once, four to a DSP; a sum without a partner has DSPs to itself.
// The products of each sum from kDspLength on are built from LUTs.
template <typename Config, int Weights, int Operands, int Sums>
void multiply_step(const Int<Config::kWeightBits> (&weights)[Weights], const Int<Config::kBits> (&operands)[Operands],
                   Int<Config::kSumBits> (&shares)[Sums]) {
#pragma HLS inline
  constexpr int kBits = Config::kBits, kWeightBits = Config::kWeightBits, kSumBits = Config::kSumBits;
  constexpr int kLength = Config::kWindowLanes * Config::kInLanes;
  constexpr int kGroups = Config::kGroupLanes, kOuts = Config::kOutLanes;
  constexpr int kPixelPairBits = Config::kPixelShift + kBits + 1;
  constexpr int kWeightPairBits = Config::kOutputShift + kWeightBits + Config::kHasLowestWeight;
  constexpr int kQuadWeightBits = 2 * Config::kQuadShift + kWeightBits + Config::kHasLowestWeight;
  constexpr int kDspLength = Config::kDspLength;
  for (int i = 0; i < Sums; ++i) {
#pragma HLS unroll
    shares[i] = 0;
  }
  for (int p = 0; p < Config::kPixels; ++p) {
#pragma HLS unroll
    for (int g = 0; g < kGroups; ++g) {
#pragma HLS unroll
      for (int o = 0; o < kOuts; ++o) {
#pragma HLS unroll
        const int operand = (p * kGroups + g) * kLength;
        const int weight = (g * kOuts + o) * kLength;
        const int sum = (p * kGroups + g) * kOuts + o;
        const int next_operand = operand + kGroups * kLength, next_sum = sum + kGroups * kOuts;  // of the next pixel
        for (int i = kDspLength; i < kLength; ++i) {
#pragma HLS unroll
          shares[sum] = shares[sum] + multiply_in_luts<kWeightBits, kBits>(weights[weight + i], operands[operand + i]);
        }
        if (p < Config::kPairedPixels && o < Config::kQuadOutputs) {
          if (p % 2 == 1 || o % 2 == 1) continue;
          add_dot_quad<kDspLength, Config::kQuadShift, Config::kQuadChain, kQuadWeightBits, kWeightBits, kBits, kSumBits>(
              weights, weight, weight + kLength, operands, operand, next_operand, shares[sum], shares[next_sum],
              shares[sum + 1], shares[next_sum + 1]);
        } else if (p < Config::kPairedPixels) {
          if (p % 2 == 1) continue;
          add_dot_pair<kDspLength, Config::kPixelShift, Config::kPixelChain, kPixelPairBits, kBits, kWeightBits, kSumBits>(
              operands, operand, next_operand, weights, weight, shares[sum], shares[next_sum]);
        } else if (o < Config::kPairedOutputs) {
          if (o % 2 == 1) continue;
          add_dot_pair<kDspLength, Config::kOutputShift, Config::kOutputChain, kWeightPairBits, kWeightBits, kBits,
                       kSumBits>(weights, weight, weight + kLength, operands, operand, shares[sum], shares[sum + 1]);
        } else {
          for (int i = 0; i < kDspLength; ++i) {
#pragma HLS unroll
            shares[sum] = shares[sum] + multiply_in_dsp<kWeightBits, kBits>(weights[weight + i], operands[operand + i]);
          }
        }
      }
    }
  }
}

// Rearranges a window beat into the operand vectors of the kBeatSteps steps that it feeds: channel first,
// then column, then row, with zeros in the spare lanes. This is wiring; the indices are constants.
template <typename Config, typename Vectors>
void spread_beat(const typename Config::In& beat, Vectors& vectors) {
#pragma HLS inline
  constexpr int kLength = Config::kWindowLanes * Config::kInLanes;
  using Value = Int<Config::kBits>;
  for (int step = 0; step < Config::kBeatSteps; ++step) {
#pragma HLS unroll
    // A slice is the channels that kSliceFolds input folds work on: whole groups, or kInLanes channels.
    const int slice = step / Config::kWindowFolds / Config::kSliceFolds;
    const int slice_fold = step / Config::kWindowFolds % Config::kSliceFolds;
    for (int unit = 0; unit < Config::kPixels * Config::kGroupLanes; ++unit) {
#pragma HLS unroll
      const int pixel = unit / Config::kGroupLanes;
      const int first_lane = (slice * Config::kGroupLanes + unit % Config::kGroupLanes) * Config::kSliceChannels;
      for (int w = 0; w < Config::kWindowLanes; ++w) {
#pragma HLS unroll
        const int tap = step % Config::kWindowFolds * Config::kWindowLanes + w;
        const int row = tap / Config::kKernelColumns;
        const int column = pixel * Config::kPixelStep + tap % Config::kKernelColumns;
        for (int i = 0; i < Config::kInLanes; ++i) {
#pragma HLS unroll
          const int channel = slice_fold * Config::kInLanes + i;
          const int lane = first_lane + channel;
          const bool real = row < Config::kKernelRows && channel < Config::kSliceChannels && lane < Config::kBeatLanes;
          vectors[step][unit * kLength + w * Config::kInLanes + i] =
              real ? beat.lane[(row * Config::kBeatColumns + column) * Config::kBeatLanes + lane] : Value(0);
        }
      }
    }
  }
}

template <typename Config>
void convolve(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kLength = Config::kWindowLanes * Config::kInLanes;
  constexpr int kOperands = Config::kPixels * Config::kGroupLanes * kLength;
  constexpr int kSums = Config::kPixels * Config::kGroupLanes * Config::kOutLanes;
  constexpr int kSumSteps = Config::kInFolds * Config::kWindowFolds;
  constexpr bool kReplays = Config::kOutFolds > 1;
  constexpr int kReplayDepth = kReplays ? kSumSteps : 1;
  using Sum = Int<Config::kSumBits>;
  using Kept = Beat<Config::kBits, kReplays ? kOperands : 1>;

  Array<Int<Config::kBits>, Config::kBeatSteps, kOperands> vectors;
  place(vectors, InRegisters());
  Array<Kept, kReplayDepth> replay;
  place(replay, typename Config::ReplayPlace());
  Array<Sum, kSums> sums;
  place(sums, InRegisters());

  Counter<Config::kBeatSteps> beat_step;
  Counter<kSumSteps> sum_step;
  Counter<Config::kOutFolds> out_fold;
  Counter<Config::kGroupFolds> group_fold;
  Counter<Config::kGroupFolds * Config::kOutFolds * kSumSteps> weight_row;
  Counter<Config::kPositions> position;

convolve_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
#pragma HLS dependence variable=replay type=inter direction=RAW true distance=kReplayDepth
    Int<Config::kBits> operands[kOperands];
#pragma HLS array_partition variable=operands type=complete dim=1
    if (out_fold.first()) {
      if (beat_step.first()) spread_beat<Config>(pop(in), vectors);
      Kept kept;
      for (int i = 0; i < kOperands; ++i) {
#pragma HLS unroll
        operands[i] = vectors[beat_step.value()][i];
        if (kReplays) kept.lane[i] = operands[i];
      }
      if (kReplays) replay[sum_step.value()] = kept;
      beat_step.step_unless(beat_step.last() || (sum_step.last() && group_fold.last()));
    } else if (kReplays) {
      const Kept kept = replay[sum_step.value()];
      for (int i = 0; i < kOperands; ++i) {
#pragma HLS unroll
        operands[i] = kept.lane[i];
      }
    }

    Int<Config::kWeightBits> weights[Config::kGroupLanes * Config::kOutLanes * kLength];
#pragma HLS array_partition variable=weights type=complete dim=1
    Config::Weights::read(weight_row.value(), weights);
    Sum shares[kSums];
#pragma HLS array_partition variable=shares type=complete dim=1
    multiply_step<Config>(weights, operands, shares);

    // One adder is all that lies between a sum and its next value.
    typename Config::Out beat;
    for (int i = 0; i < kSums; ++i) {
#pragma HLS unroll
      const Sum before = sums[i];
      beat.lane[i] = (sum_step.first() ? Sum(0) : before) + shares[i];
      sums[i] = beat.lane[i];
    }
    if (sum_step.last()) push(out, beat);

    if (sum_step.step() && out_fold.step()) group_fold.step();
    if (weight_row.step() && position.step()) frame.step();
  }
}

}  // namespace convloom

#endif
