// Any pointwise function, as a table behind the requantizers. Each has its own copy, for the sake of the read port.
// The copies have kLookupSlots slots, each for one function or the bump of a ramp.
// Cycles: one for each entry, when a slot changes.
#ifndef CONVLOOM_ENGINE_LOOKUP_HPP
#define CONVLOOM_ENGINE_LOOKUP_HPP

#include "../kernels/ramp.hpp"
#include "pass.hpp"

namespace convloom {

// The first address of the pass's slot.
template <typename Config>
int lookup_base(const Pass<Config>& pass) {
#pragma HLS inline
  constexpr int kSlotMask = (1 << bits_for(Config::kLookupSlots - 1)) - 1;
  return Config::kLookupSlots > 1 ? (pass[kLookupSlot] >> 1 & kSlotMask) * Config::kLookupDepth : 0;
}

// Each instruction brings kInstructionFields entries. A short table lies in the middle, since codes are signed.
template <typename Config, typename Lookups>
void read_lookup(Stream<Instruction<Config>>& queue, const Pass<Config>& pass, Lookups& lookups) {
#pragma HLS inline
  Array<Int<Config::kFieldBits>, kInstructionFields> left;
  place(left, InRegisters());
  Counter<kInstructionFields> position;
  const int first = lookup_base<Config>(pass) + ((Config::kLookupDepth - pass[kLookupEntries]) >> 1);
  const int end = first + pass[kLookupEntries];
read_entries:
  for (Count<Config> address = first; address < end; ++address) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=0 max=Config::kLookupDepth
    Instruction<Config> instruction;
    if (position.first()) {
      instruction = pop(queue);
    } else {
      for (int i = 0; i < kInstructionFields; ++i) {
#pragma HLS unroll
        instruction.lane[i] = left[(i + 1) % kInstructionFields];
      }
    }
    for (int i = 0; i < kInstructionFields; ++i) {
#pragma HLS unroll
      left[i] = instruction.lane[i];
    }
    for (int copy = 0; copy < Config::kLookupCopies; ++copy) {
#pragma HLS unroll
      lookups[copy][static_cast<int>(address)] = low_bits<Config::kLookupBits, Config::kFieldBits>(instruction.lane[0]);
    }
    position.step();
  }
}

template <typename Config, typename Lookups>
Int<Config::kCodeBits> look_up(const Pass<Config>& pass, const Lookups& lookups, int copy, Int<Config::kCodeBits> code,
                               int ramp_shift) {
#pragma HLS inline
  constexpr int kCodeBits = Config::kCodeBits, kInBits = Config::kRampInBits, kOutBits = Config::kRampOutBits;
  const int address = Config::kRamps ? ramp_address<kCodeBits, Config::kLookupDepth>(code)
                                     : static_cast<int>(code) + Config::kLookupDepth / 2;
  const Int<Config::kLookupBits> entry = lookups[copy][lookup_base<Config>(pass) | address];
  if (!Config::kRamps || pass[kRampHigh] == 0) return low_bits<kCodeBits, Config::kLookupBits>(entry);
  const int shift = Config::kRampMinShift + (ramp_shift & ((1 << Config::kRampShiftBits) - 1));
  return ramp_code<kOutBits, kInBits, Config::kLookupBits>(low_bits<kInBits, kCodeBits>(code), entry, shift,
                                                           low_bits<kOutBits + 1, 32>(pass[kRampOffset]),
                                                           pass[kRampHigh] & ((1 << (kOutBits - 1)) - 1));
}

}  // namespace convloom

#endif
