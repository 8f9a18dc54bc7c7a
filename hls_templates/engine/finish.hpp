// From a finished sum to a code, on one DSP. The same lane scales an Eltwise branch and combines it with the
// Eltwise buffer, so no branch's result goes to external memory.
#ifndef CONVLOOM_ENGINE_FINISH_HPP
#define CONVLOOM_ENGINE_FINISH_HPP

#include "../kernels/arithmetic.hpp"
#include "pass.hpp"

namespace convloom {

constexpr int kOperandBits = 25;

template <typename Config>
struct TableEntry {
  Int<Config::kBiasBits> bias;
  Int<kMultiplierBits> multiplier;
  Int<kMultiplierBits> slope;  // the multiplier of negative sums, if kSlopes
};

// A number of this width, which is stored plus half its range, low byte first. Wiring only.
template <int Bits, int Bytes>
long long table_number(const Int<8> (&bytes)[Bytes], int first) {
#pragma HLS inline
  constexpr int kBytes = ceil_div(Bits, 8);
  constexpr long long kHalf = 1LL << (Bits - 1);
  long long raised = 0;
  for (int i = 0; i < kBytes; ++i) {
#pragma HLS unroll
    raised |= static_cast<long long>(static_cast<int>(bytes[first + i]) & 0xFF) << (8 * i);
  }
  return (raised & (2 * kHalf - 1)) - kHalf;
}

// Two bytes of multiplier and six of bias; with kSlopes, eight more for the slope.
template <typename Config, int Bytes>
TableEntry<Config> table_entry(const Int<8> (&bytes)[Bytes], int first) {
#pragma HLS inline
  TableEntry<Config> entry;
  entry.multiplier = (static_cast<int>(bytes[first]) & 0xFF) | (static_cast<int>(bytes[first + 1]) & 0xFF) << 8;
  entry.bias = table_number<Config::kBiasBits>(bytes, first + 2);
  entry.slope = Config::kSlopes ? table_number<kMultiplierBits>(bytes, first + 8) : 0;
  return entry;
}

// `kept` is this value's word of the Eltwise buffer, before and after. A first branch ignores what it holds.
template <typename Config>
Int<Config::kCodeBits> finish(const Pass<Config>& pass, Int<Config::kSumBits> sum, const TableEntry<Config>& entry,
                              Int<Config::kKeptBits>& kept) {
#pragma HLS inline
  constexpr int kKeptBits = Config::kKeptBits, kBiasedBits = larger(Config::kSumBits, Config::kBiasBits) + 1;
  using Scaled = Int<kScaledBits>;
  using Code = Int<Config::kCodeBits>;
  const bool reads = Config::kBuffered && (pass[kTag] == kMiddleBranch || pass[kTag] == kLastBranch);
  const bool partial = Config::kPartials && pass[kCombine] == kPartialSums;
  const bool product = Config::kProducts && pass[kCombine] == kProduct;
  const bool maximum = Config::kMaxima && pass[kCombine] == kMaximum;

  Int<Config::kSumBits> total = sum;
  if (reads && partial) total = sum + low_bits<Config::kSumBits, kKeptBits>(kept);
  const Int<kBiasedBits> biased = Int<kBiasedBits>(total) + entry.bias;
  const int drop = pass[kDrop] & ((1 << Config::kDropBits) - 1);
  // Only partial sums and pixels beyond the row's end can lose bits here, and their codes go nowhere.
  const Int<kOperandBits> operand = low_bits<kOperandBits, kBiasedBits>(biased >> drop);
  const Int<kMultiplierBits> multiplier = Config::kSlopes && biased < 0 ? entry.slope : entry.multiplier;
  const Int<kMultiplierBits> factor = reads && product ? low_bits<kMultiplierBits, kKeptBits>(kept) : multiplier;
  const Scaled addend = reads && !partial && !product && !maximum ? Scaled(kept) : Scaled(0);
  Scaled scaled = mac<kScaledBits, kOperandBits, kMultiplierBits>(addend, operand, factor);
  if (reads && maximum && kept > scaled) scaled = kept;

  const long long offset = pass[kOffsetHigh] * (1LL << kOffsetLowBits) + pass[kOffsetLow];
  const Int<kScaledBits - Config::kLeastShift> coarse = Scaled(scaled + Scaled(offset)) >> Config::kLeastShift;
  const Int<kScaledBits - Config::kLeastShift> whole = coarse >> (pass[kShift] & ((1 << Config::kShiftBits) - 1));
  const Code code = whole < pass[kLow] ? Code(pass[kLow]) : whole > pass[kHigh] ? Code(pass[kHigh]) : Code(whole);
  kept = partial   ? low_bits<kKeptBits, Config::kSumBits>(total)
         : product ? low_bits<kKeptBits, Config::kCodeBits>(code)
                   : low_bits<kKeptBits, kScaledBits>(scaled);
  return code;
}

}  // namespace convloom

#endif
