// From a finished sum to a code, on one DSP. The same lane scales an Eltwise branch and combines it with the
// Eltwise buffer, so no branch's result goes to external memory.
#ifndef CONVLOOM_ENGINE_FINISH_HPP
#define CONVLOOM_ENGINE_FINISH_HPP

#include "../kernels/arithmetic.hpp"
#include "pass.hpp"

namespace convloom {

constexpr int kOperandBits = 25;
constexpr int kTableEntryBytes = 8;  // a multiplier of two bytes, then a bias plus half its range

template <typename Config>
struct TableEntry {
  Int<Config::kBiasBits> bias;
  Int<kMultiplierBits> multiplier;
};

// Wiring only.
template <typename Config, int Weights>
TableEntry<Config> table_entry(const Int<Config::kWeightBits> (&bytes)[Weights], int first) {
#pragma HLS inline
  long long raised = 0;
  for (int i = 2; i < kTableEntryBytes; ++i) {
#pragma HLS unroll
    raised |= static_cast<long long>(static_cast<int>(bytes[first + i]) & 0xFF) << (8 * (i - 2));
  }
  constexpr long long kHalf = 1LL << (Config::kBiasBits - 1);
  TableEntry<Config> entry;
  entry.bias = (raised & (2 * kHalf - 1)) - kHalf;
  entry.multiplier = (static_cast<int>(bytes[first]) & 0xFF) | (static_cast<int>(bytes[first + 1]) & 0xFF) << 8;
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
  const Int<kMultiplierBits> factor = reads && product ? low_bits<kMultiplierBits, kKeptBits>(kept) : entry.multiplier;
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
