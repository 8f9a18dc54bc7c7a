// One pass of the compute process. isa.hpp lists its fields.
//
// A pass is a loop nest: output block, row, position; and for each position run, input block, kernel row and
// kernel column. A block is kChannels channels, a position up to kPixels neighbouring pixels, and a run the blocks
// that lie in one map. Addresses count words of a bank of the map memory.
#ifndef CONVLOOM_ENGINE_PASS_HPP
#define CONVLOOM_ENGINE_PASS_HPP

#include "dispatch.hpp"

namespace convloom {

// A field of one of the pass's runs.
inline int run_field(int run, RunField name) {
#pragma HLS inline
  return kPassFields + run * kRunFields + name;
}

template <typename Config>
using Pass = int[Config::kPassInstructions * kInstructionFields];

// One of the fields that follow the runs, in an engine that has the `part` which reads it.
template <typename Config>
int extra_field(const Pass<Config>& pass, bool part, ExtraField name) {
#pragma HLS inline
  return part ? pass[part ? kPassFields + Config::kRuns * kRunFields + name : 0] : 0;
}

// A pass comes as several instructions.
template <typename Config, int Fields>
void read_pass(Stream<Instruction<Config>>& queue, int (&pass)[Fields]) {
#pragma HLS inline
  Array<Int<Config::kFieldBits>, Fields> fields;
  place(fields, InRegisters());
read_fields:
  for (int row = 0; row < Fields / kInstructionFields; ++row) {
#pragma HLS pipeline II=1 style=flp
    const Instruction<Config> instruction = pop(queue);
    for (int i = 0; i < Fields - kInstructionFields; ++i) {
#pragma HLS unroll
      const Int<Config::kFieldBits> later = fields[i + kInstructionFields];
      fields[i] = later;
    }
    for (int i = 0; i < kInstructionFields; ++i) {
#pragma HLS unroll
      fields[Fields - kInstructionFields + i] = instruction.lane[i];
    }
  }
  for (int i = 0; i < Fields; ++i) {
#pragma HLS unroll
    const Int<Config::kFieldBits> value = fields[i];
    // Counts and addresses are narrow, and so are the adders and comparators that they meet.
    const bool narrow = (i >= kFirstNarrowField && i <= kLastNarrowField) || i >= kPassFields;
    pass[i] = narrow ? static_cast<int>(low_bits<Config::kCountBits + 1, Config::kFieldBits>(value))
                     : static_cast<int>(value);
  }
}

}  // namespace convloom

#endif
