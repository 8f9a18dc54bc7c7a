// Where the graph forks and joins. The short branch waits in its FIFO, which is the Eltwise buffer.
// Cycles: one for each beat. No storage. Each lane has a multiplier for each branch: a DSP, unless kInLuts.
#ifndef CONVLOOM_BRANCHES_HPP
#define CONVLOOM_BRANCHES_HPP

#include "arithmetic.hpp"

namespace convloom {

// A copy of each beat for every reader of a tensor: a stream may have only one.
template <typename Config, typename... Outs>
void fork_beats(int frames, Stream<typename Config::In>& in, Outs&... outs) {
#pragma HLS inline off
  Counter<Config::kCycles> beat;

fork_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const typename Config::In values = pop(in);
    const bool pushed[] = {(push(outs, values), true)...};  // C++14's way to repeat for each stream
    (void)pushed;
    if (beat.step()) frame.step();
  }
}

// Brings one branch to the common scale and adds it to the totals.
template <bool InLuts, int Bits, int Lanes>
bool add_branch(Stream<Beat<Bits, Lanes>>& in, Int<kMultiplierBits> multiplier, Int<kScaledBits> (&totals)[Lanes]) {
#pragma HLS inline
  const Beat<Bits, Lanes> codes = pop(in);
  for (int i = 0; i < Lanes; ++i) {
#pragma HLS unroll
    totals[i] = totals[i] + multiply_in<InLuts, Bits, kMultiplierBits>(codes.lane[i], multiplier);
  }
  return true;
}

// The sum of any number of branches, at full width and rounded once.
template <typename Config, typename... Ins>
void add_branches(int frames, Stream<typename Config::Out>& out, Ins&... ins) {
#pragma HLS inline off
  Counter<Config::kCycles> beat;

add_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    Int<kMultiplierBits> multipliers[sizeof...(Ins)];
#pragma HLS array_partition variable=multipliers type=complete dim=1
    Config::Multipliers::read(0, multipliers);
    Int<kScaledBits> totals[Config::kLanes];
#pragma HLS array_partition variable=totals type=complete dim=1
    for (int i = 0; i < Config::kLanes; ++i) {
#pragma HLS unroll
      totals[i] = Config::kOffset;
    }
    int branch = 0;
    const bool added[] = {add_branch<Config::kInLuts>(ins, multipliers[branch++], totals)...};  // braces run left to right
    (void)added;

    typename Config::Out codes;
    for (int i = 0; i < Config::kLanes; ++i) {
#pragma HLS unroll
      codes.lane[i] = to_code<Config>(totals[i]);
    }
    push(out, codes);
    if (beat.step()) frame.step();
  }
}

// Brings one branch to the common scale, and keeps the greater values.
template <bool InLuts, int Bits, int Lanes, int Branches>
bool compare_branch(Stream<Beat<Bits, Lanes>>& in, int branch, const int (&zeros)[Branches],
                    const Int<kMultiplierBits> (&multipliers)[Branches], Int<kScaledBits> (&greatest)[Lanes]) {
#pragma HLS inline
  const Beat<Bits, Lanes> codes = pop(in);
  for (int i = 0; i < Lanes; ++i) {
#pragma HLS unroll
    const Int<Bits + 1> centred = Int<Bits + 1>(codes.lane[i]) - zeros[branch];
    const Int<kScaledBits> scaled = multiply_in<InLuts, Bits + 1, kMultiplierBits>(centred, multipliers[branch]);
    if (branch == 0 || scaled > greatest[i]) greatest[i] = scaled;
  }
  return true;
}

// The maximum of any number of branches, at full width and rounded once.
template <typename Config, typename... Ins>
void max_branches(int frames, Stream<typename Config::Out>& out, Ins&... ins) {
#pragma HLS inline off
  Counter<Config::kCycles> beat;

max_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    int zeros[sizeof...(Ins)];
#pragma HLS array_partition variable=zeros type=complete dim=1
    Config::Zeros::read(0, zeros);
    Int<kMultiplierBits> multipliers[sizeof...(Ins)];
#pragma HLS array_partition variable=multipliers type=complete dim=1
    Config::Multipliers::read(0, multipliers);
    Int<kScaledBits> greatest[Config::kLanes];
#pragma HLS array_partition variable=greatest type=complete dim=1
    int branch = 0;
    const bool compared[] = {compare_branch<Config::kInLuts>(ins, branch++, zeros, multipliers, greatest)...};
    (void)compared;

    typename Config::Out codes;
    for (int i = 0; i < Config::kLanes; ++i) {
#pragma HLS unroll
      codes.lane[i] = to_code<Config>(greatest[i] + Config::kOffset);
    }
    push(out, codes);
    if (beat.step()) frame.step();
  }
}

// One branch of a product: its zero point, and the rounding after it.
template <int Zero, long long Offset, int Shift, int Low, int High, int TieBits, int TieParity>
struct Factor {
  static constexpr int kZero = Zero, kShift = Shift, kLow = Low, kHigh = High, kOutBits = kMultiplierBits;
  static constexpr int kTieBits = TieBits, kTieParity = TieParity;
  static constexpr long long kOffset = Offset;
};

template <typename... Each>
struct FactorList {};

template <bool InLuts, typename Branch, int Bits, int Lanes>
bool multiply_branch(Stream<Beat<Bits, Lanes>>& in, Int<kMultiplierBits> (&products)[Lanes]) {
#pragma HLS inline
  const Beat<Bits, Lanes> codes = pop(in);
  for (int i = 0; i < Lanes; ++i) {
#pragma HLS unroll
    const Int<Bits + 1> centred = Int<Bits + 1>(codes.lane[i]) - Branch::kZero;
    const Int<kScaledBits> scaled = multiply_in<InLuts, Bits + 1, kMultiplierBits>(centred, products[i]);
    products[i] = to_code<Branch>(scaled + Branch::kOffset);
  }
  return true;
}

template <bool InLuts, typename... Branches, int Lanes, typename... Ins>
void multiply_in_turn(FactorList<Branches...>, Int<kMultiplierBits> (&products)[Lanes], Ins&... ins) {
#pragma HLS inline
  const bool multiplied[] = {multiply_branch<InLuts, Branches>(ins, products)...};
  (void)multiplied;
}

// The product of any number of branches, rounded after each. The last rounding gives the codes.
template <typename Config, typename... Ins>
void multiply_branches(int frames, Stream<typename Config::Out>& out, Ins&... ins) {
#pragma HLS inline off
  Counter<Config::kCycles> beat;

multiply_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    Int<kMultiplierBits> products[Config::kLanes];
#pragma HLS array_partition variable=products type=complete dim=1
    for (int i = 0; i < Config::kLanes; ++i) {
#pragma HLS unroll
      products[i] = Config::kMultiplier;
    }
    multiply_in_turn<Config::kInLuts>(typename Config::Factors(), products, ins...);

    typename Config::Out codes;
    for (int i = 0; i < Config::kLanes; ++i) {
#pragma HLS unroll
      codes.lane[i] = products[i];
    }
    push(out, codes);
    if (beat.step()) frame.step();
  }
}

}  // namespace convloom

#endif
