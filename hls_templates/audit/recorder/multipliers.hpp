// The multipliers of the running process: one for each place that multiplies, whenever it does so.
#ifndef CONVLOOM_AUDIT_MULTIPLIERS_HPP
#define CONVLOOM_AUDIT_MULTIPLIERS_HPP

#include <unordered_map>
#include <vector>

#include "position.hpp"

namespace convloom {
namespace audit {

struct Multiplier {
  std::uint64_t key;
  std::uint32_t moment = 0;
  int uses = 0;    // in that moment
  int copies = 0;  // more than one where a loop without a pragma is unrolled
  unsigned left_bits = 0, right_bits = 0;
  bool packed = false, in_fabric = false;
  int loop = 0;
  int company = 0;  // the most multiplies of its iteration, up to and including this one
  std::vector<int> trail;
};

class Multipliers {
 public:
  void count(std::uint64_t key, unsigned left_bits, unsigned right_bits, bool packed) {
    // An iteration nearly always multiplies in the same order as the one before.
    if (++last_ >= all_.size() || all_[last_].key != key) last_ = find(key);
    Multiplier& multiplier = all_[last_];
    if (moment_ != now.moment) at_once_ = 0;
    if (multiplier.moment != now.moment) multiplier.uses = 0;
    moment_ = multiplier.moment = now.moment;
    raise_to(multiplier.copies, ++multiplier.uses);
    raise_to(multiplier.company, ++at_once_);
    raise_to(multiplier.left_bits, left_bits);
    raise_to(multiplier.right_bits, right_bits);
    multiplier.packed |= packed;
  }

  void bind_last(bool in_fabric) { all_[last_].in_fabric = in_fabric; }

  void log_and_forget() {
    for (const Multiplier& multiplier : all_) {
      Record("multiplier").number("process", now.process).number("loop", multiplier.loop)
          .number("copies", multiplier.copies).number("company", multiplier.company)
          .number("left_bits", multiplier.left_bits).number("right_bits", multiplier.right_bits)
          .number("packed", multiplier.packed).number("in_fabric", multiplier.in_fabric)
          .list("trail", multiplier.trail);
    }
    all_.clear();
    numbers_.clear();
  }

 private:
  __attribute__((noinline)) int find(std::uint64_t key) {
    int& number = numbers_[key];
    if (number == 0) {
      all_.emplace_back();
      all_.back().key = key;
      all_.back().loop = now.loop;
      all_.back().trail = Trail().kept();
      number = all_.size();
    }
    return number - 1;
  }

  std::vector<Multiplier> all_;
  std::unordered_map<std::uint64_t, int> numbers_;  // from 1
  std::size_t last_ = 0;
  std::uint32_t moment_ = 0;
  int at_once_ = 0;
} multipliers;

}  // namespace audit
}  // namespace convloom

#endif
