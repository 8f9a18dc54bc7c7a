// The multipliers of the design: one for each place that multiplies, whenever it does so.
#ifndef CONVLOOM_AUDIT_MULTIPLIERS_HPP
#define CONVLOOM_AUDIT_MULTIPLIERS_HPP

#include <unordered_map>
#include <vector>

#include "state.hpp"

namespace convloom {
namespace audit {

int multiplies = 0;

struct Multiplier {
  std::uint64_t key;
  int process = now.process, loop = loop_number;
  std::vector<int> call_stack = CallStack().kept();
  Count epoch = 0;
  unsigned left_bits = 0, right_bits = 0;
  bool packed = false, in_fabric = false;
  int max_rank = 0;  // the latest place that it has had among the multiplies of an iteration, from 1
};

class Multipliers {
 public:
  void count(std::uint64_t key, unsigned left_bits, unsigned right_bits, bool packed) {
    // An iteration nearly always multiplies in the same order as the one before.
    if (++last_ >= all_.size() || all_[last_].key != key || all_[last_].epoch == now.epoch) last_ = find(key);
    Multiplier& multiplier = all_[last_];
    multiplier.epoch = now.epoch;
    raise_to(multiplier.max_rank, ++multiplies);
    multiplier.packed |= packed;
    raise_to(multiplier.left_bits, left_bits);
    raise_to(multiplier.right_bits, right_bits);
  }

  void bind_last(bool in_fabric) { all_[last_].in_fabric = in_fabric; }

  void log() const {
    for (const Multiplier& multiplier : all_) {
      Record("multiplier").number("process", multiplier.process).number("loop", multiplier.loop - 1)
          .number("max_rank", multiplier.max_rank)
          .number("left_bits", multiplier.left_bits).number("right_bits", multiplier.right_bits)
          .number("packed", multiplier.packed).number("in_fabric", multiplier.in_fabric)
          .list("call_stack", multiplier.call_stack);
    }
  }

 private:
  __attribute__((noinline)) int find(std::uint64_t key) {
    for (std::uint64_t copy = key;; copy += kNextCopy) {
      int& number = numbers_[copy];
      if (number == 0) {
        all_.push_back({key});
        number = all_.size();
      }
      if (all_[number - 1].epoch != now.epoch) return number - 1;
    }
  }

  std::vector<Multiplier> all_;
  std::unordered_map<std::uint64_t, int> numbers_;  // from 1
  std::size_t last_ = 0;
} multipliers;

}  // namespace audit
}  // namespace convloom

#endif
