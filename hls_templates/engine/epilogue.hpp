// The epilogue: from a finished sum to a code, on one DSP. The same lane scales an Eltwise branch and combines it with
// the Eltwise buffer, so no branch's result goes to external memory.
#ifndef CONVLOOM_ENGINE_EPILOGUE_HPP
#define CONVLOOM_ENGINE_EPILOGUE_HPP

#include "../kernels/arithmetic.hpp"
#include "pass.hpp"

namespace convloom {

constexpr int kOperandBits = 25;

template <typename Config>
struct TableEntry {
  Int<Config::kBiasBits> bias;
  Int<kMultiplierBits> multiplier;
  Int<kMultiplierBits> slope;                    // if kSlopes: the multiplier of negative sums
  Int<8> shift;                                  // if kChannelRoundings: these two stand in for the pass's
  Int<Config::kOffsetBits> offset;
  Int<Config::kRampShiftBits + 2> ramp_shift;    // beyond kRampMinShift
  Int<Config::kBiasBits> top_bias, bottom_bias;  // if kSkips: with what the skipped kernel row would have added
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

// The multiplier's two bytes come first, and then those of the other members that the engine has.
template <typename Config, int Bytes>
TableEntry<Config> table_entry(const Int<8> (&bytes)[Bytes], int first) {
#pragma HLS inline
  constexpr int kBiasBytes = ceil_div(Config::kBiasBits, 8);
  constexpr int kRoundingBytes = Config::kChannelRoundings ? 1 + ceil_div(Config::kOffsetBits, 8) : 0;
  constexpr int kSlope = 2 + kBiasBytes, kRounding = kSlope + (Config::kSlopes ? 3 : 0);
  constexpr int kRamp = kRounding + kRoundingBytes, kRampMask = (1 << Config::kRampShiftBits) - 1;
  constexpr int kTop = kRamp + (kRampMask ? 1 : 0), kBottom = kTop + kBiasBytes;
  TableEntry<Config> entry;
  entry.multiplier = (static_cast<int>(bytes[first]) & 0xFF) | (static_cast<int>(bytes[first + 1]) & 0xFF) << 8;
  entry.bias = table_number<Config::kBiasBits>(bytes, first + 2);
  entry.slope = Config::kSlopes ? table_number<kMultiplierBits>(bytes, first + kSlope) : 0;
  entry.shift = Config::kChannelRoundings ? table_number<8>(bytes, first + kRounding) : 0;
  entry.offset = Config::kChannelRoundings ? table_number<Config::kOffsetBits>(bytes, first + kRounding + 1) : 0;
  entry.ramp_shift = kRampMask ? static_cast<int>(bytes[first + kRamp]) & kRampMask : 0;
  entry.top_bias = Config::kSkips ? table_number<Config::kBiasBits>(bytes, first + kTop) : 0;
  entry.bottom_bias = Config::kSkips ? table_number<Config::kBiasBits>(bytes, first + kBottom) : 0;
  return entry;
}

template <typename Config>
Int<kScaledBits> offset_field(const Pass<Config>& pass, PassField high) {
#pragma HLS inline
  return pass[high] * (1LL << kOffsetLowBits) + pass[high + 1];
}

// A shifter for the schedule's range of shifts, and the clamp. The fields are the shift's and then the two bounds.
template <typename Config, int Bits, int MinShift, int ShiftBits>
Int<Config::kCodeBits> shift_and_clamp(const Pass<Config>& pass, PassField field, int shift, Int<Bits> scaled) {
#pragma HLS inline
  constexpr int kTieBits = Config::kTieBits;
  const int ties = pass[field] >> kShiftFieldBits;
  return clamp_code<Config::kCodeBits, Bits - MinShift, kTieBits>(
      fixed_point<Bits, MinShift, kTieBits>(scaled, shift & ((1 << ShiftBits) - 1)), pass[field + 1], pass[field + 2],
      ties >> 1 & ((1 << kTieBits) - 1), ties & 1);
}

// A pass's code plus its shortcut's, on two more DSPs. A shortcut that gates is added to the other's factor instead.
template <typename Config>
Int<Config::kCodeBits> add_shortcut(const Pass<Config>& pass, Int<Config::kCodeBits> own,
                                    Int<Config::kShortcutInBits> shortcut) {
#pragma HLS inline
  const int gate = extra_field<Config>(pass, Config::kGates, kShortcutGates) ? static_cast<int>(shortcut) : 0;
  const Int<kMultiplierBits> own_factor = pass[kOwnFactor] + gate, shortcut_factor = pass[kShortcutFactor];
  Int<kScaledBits> scaled = offset_field<Config>(pass, kSumOffsetHigh);
  scaled = mac<kScaledBits, kMultiplierBits, Config::kShortcutInBits>(scaled, shortcut_factor, shortcut);
  scaled = mac<kScaledBits, kMultiplierBits, Config::kCodeBits>(scaled, own_factor, own);
  return shift_and_clamp<Config, Config::kShortcutBits, Config::kShortcutMinShift, Config::kShortcutShiftBits>(
      pass, kSumShift, pass[kSumShift], low_bits<Config::kShortcutBits, kScaledBits>(scaled));
}

// The DSP's own adder takes the rounding's offset, unless some value must be stored or reduced without one.
template <typename Config>
Int<kScaledBits> code_offset(const Pass<Config>& pass, const TableEntry<Config>& entry, bool in_dsp) {
#pragma HLS inline
  if (in_dsp == (Config::kSums || Config::kMaxima || Config::kReductions)) return 0;
  return Config::kChannelRoundings ? Int<kScaledBits>(entry.offset) : offset_field<Config>(pass, kCodeOffsetHigh);
}

// The first half. `buffered` is this value's word of the Eltwise buffer, before and after. A first branch ignores
// what it holds.
template <typename Config>
Int<kScaledBits> scale_sum(const Pass<Config>& pass, Int<Config::kSumBits> sum, const TableEntry<Config>& entry,
                           Int<Config::kBufferBits>& buffered) {
#pragma HLS inline
  constexpr int kBufferBits = Config::kBufferBits, kBiasedBits = larger(Config::kSumBits, Config::kBiasBits) + 1;
  using Scaled = Int<kScaledBits>;
  const bool reads = Config::kBuffered && (pass[kTag] == kMiddleBranch || pass[kTag] == kLastBranch);
  const bool partial = Config::kPartials && pass[kCombine] == kPartialSums;
  const bool product = Config::kProducts && pass[kCombine] == kProduct;
  const bool maximum = Config::kMaxima && pass[kCombine] == kMaximum;
  const bool squares = extra_field<Config>(pass, Config::kSquares, kReduction) == kTotalOfSquares;

  Int<Config::kSumBits> total = sum;
  if (reads && partial) total = sum + low_bits<Config::kSumBits, kBufferBits>(buffered);
  const Int<kBiasedBits> biased = Int<kBiasedBits>(total) + entry.bias;
  const int drop = pass[kDrop] & ((1 << Config::kDropBits) - 1);
  // Only partial sums and pixels beyond the row's end can lose bits here, and their codes go nowhere.
  const Int<kOperandBits> operand = low_bits<kOperandBits, kBiasedBits>(biased >> drop);
  Int<kMultiplierBits> factor = entry.multiplier;
  if (Config::kSlopes && biased < 0) factor = entry.slope;
  if (reads && product) factor = low_bits<kMultiplierBits, kBufferBits>(buffered);
  if (squares) factor = low_bits<kMultiplierBits, kBiasedBits>(biased);
  const bool adds = Config::kSums && reads && !partial && !product && !maximum;
  const Scaled addend = adds ? Scaled(buffered) : code_offset<Config>(pass, entry, true);
  Scaled scaled = mac<kScaledBits, kOperandBits, kMultiplierBits>(addend, operand, factor);
  if (reads && maximum && buffered > scaled) scaled = buffered;
  buffered = partial ? low_bits<kBufferBits, Config::kSumBits>(total) : low_bits<kBufferBits, kScaledBits>(scaled);
  return scaled;
}

// The second half. A product of branches keeps its code in the Eltwise buffer.
template <typename Config>
Int<Config::kCodeBits> round_scaled(const Pass<Config>& pass, Int<kScaledBits> scaled, const TableEntry<Config>& entry,
                                    Int<Config::kBufferBits>& buffered) {
#pragma HLS inline
  const int shift = Config::kChannelRoundings ? static_cast<int>(entry.shift) : pass[kCodeShift];
  const Int<Config::kCodeBits> code = shift_and_clamp<Config, kScaledBits, Config::kMinShift, Config::kShiftBits>(
      pass, kCodeShift, shift, Int<kScaledBits>(scaled + code_offset<Config>(pass, entry, false)));
  if (Config::kProducts && pass[kCombine] == kProduct) buffered = low_bits<Config::kBufferBits, Config::kCodeBits>(code);
  return code;
}

}  // namespace convloom

#endif
