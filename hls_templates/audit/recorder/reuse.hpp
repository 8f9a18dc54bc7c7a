// How soon a pipelined loop comes back to an element of a RAM.
#ifndef CONVLOOM_AUDIT_REUSE_HPP
#define CONVLOOM_AUDIT_REUSE_HPP

#include <vector>

#include "position.hpp"

namespace convloom {
namespace audit {

class Reuse {
 public:
  void count(long element, long elements, bool is_write) {
    visits_.resize(elements);
    Visit& visit = visits_[element];
    note(is_write ? kWriteAfterWrite : kReadAfterWrite, visit.written);
    if (is_write) note(kWriteAfterRead, visit.read);
    (is_write ? visit.written : visit.read) = now.moment;
  }

  // For read after write, write after read and write after write; 0 for never.
  std::vector<int> nearest{0, 0, 0};  // the fewest iterations between the two
  std::vector<int> within{0, 0, 0};   // whether one iteration does both

 private:
  enum Order { kReadAfterWrite, kWriteAfterRead, kWriteAfterWrite };

  struct Visit {
    std::uint32_t read, written;
  };

  void note(Order order, std::uint32_t earlier) {
    if (earlier < now.loop_moment) return;
    const int distance = (now.moment - earlier) / 2;  // the gap between two iterations is a moment too
    if (distance == 0) {
      within[order] = true;
    } else if (nearest[order] == 0 || distance < nearest[order]) {
      nearest[order] = distance;
    }
  }

  std::vector<Visit> visits_;
};

}  // namespace audit
}  // namespace convloom

#endif
