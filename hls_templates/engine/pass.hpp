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

// A pass comes as several instructions, in the last iterations of the one before. They shift into these registers.
template <typename Config>
class NextPass {
 public:
  // A group opens with a pass that does nothing but take in the first one.
  NextPass() {
#pragma HLS inline
    place(fields_, InRegisters());
    for (int i = 0; i < kFields; ++i) {
#pragma HLS unroll
      const bool idles = i == kIterations || i == kStepIdle || i == kLoadIdle || i == kWeightIdle;
      fields_[i] = Int<Config::kFieldBits>(idles ? Config::kPassInstructions : 0);
    }
  }

  void shift_in(const Instruction<Config>& instruction) {
#pragma HLS inline
    for (int i = 0; i < kFields - kInstructionFields; ++i) {
#pragma HLS unroll
      const Int<Config::kFieldBits> later = fields_[i + kInstructionFields];
      fields_[i] = later;
    }
    for (int i = 0; i < kInstructionFields; ++i) {
#pragma HLS unroll
      fields_[kFields - kInstructionFields + i] = instruction.lane[i];
    }
  }

  void copy_to(Pass<Config>& pass) const {
#pragma HLS inline
    for (int i = 0; i < kFields; ++i) {
#pragma HLS unroll
      const Int<Config::kFieldBits> value = fields_[i];
      // Counts and addresses are narrow, and so are the adders and comparators that they meet.
      const bool narrow = (i >= kFirstNarrowField && i <= kLastNarrowField) || i >= kPassFields;
      pass[i] = narrow ? static_cast<int>(low_bits<Config::kCountBits + 1, Config::kFieldBits>(value))
                       : static_cast<int>(value);
    }
  }

 private:
  static constexpr int kFields = Config::kPassInstructions * kInstructionFields;
  Array<Int<Config::kFieldBits>, kFields> fields_;
};

}  // namespace convloom

#endif
