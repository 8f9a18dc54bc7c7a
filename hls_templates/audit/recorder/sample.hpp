// Which iterations of a long run are sampled, and which of the others a second run must sample: the first that
// went wrong at each statement, and the first that did work at a statement that no sampled iteration has run.
#ifndef CONVLOOM_AUDIT_SAMPLE_HPP
#define CONVLOOM_AUDIT_SAMPLE_HPP

#include <memory>
#include <vector>

#include "state.hpp"

namespace convloom {
namespace audit {

extern const int statements;

// The sample: a loop's first iterations, the first of each entry, and others at random.
constexpr Count kSampledAtFirst = 4096;
constexpr Count kSampledOfEachEntry = 4;
constexpr int kSampledOneInBits = 6;
constexpr int kMarksReadEvery = 4096;  // quick iterations

// Of the numbers of iterations, which start at 1.
struct Span {
  Count first = 0, last = 0;
};

std::vector<Span> revisits;  // that this run samples as well, the earliest last
bool is_repeat = false;      // then it has been given the first of each failure
bool* covered = new bool[statements];  // outside the pipelined loops everything is sampled

inline bool is_revisited() {
  while (!revisits.empty() && revisits.back().last < now.iteration) revisits.pop_back();
  return !revisits.empty() && revisits.back().first <= now.iteration;
}

// Of one pipelined loop.
class Sample {
 public:
  void enter() {
    if (!covered_) {
      covered_.reset(new bool[statements]());
      first_work_.resize(statements);
      first_suspicion_.resize(statements);
    }
    outer_ = covered;
    covered = covered_.get();
  }

  void leave() {
    read_marks();
    covered = outer_;
  }

  // Whether it takes the iteration that begins.
  bool takes(Count trips, Count within_entry) {
    static std::uint64_t random = 0;
    random = random * 6364136223846793005 + 1442695040888963407;  // Knuth's
    if (trips < until_ || within_entry < kSampledOfEachEntry || random >> (64 - kSampledOneInBits) == 0) return true;
    if (is_revisited()) return true;
    if (unread_ == kMarksReadEvery) read_marks();
    if (unread_++ == 0) quick_.first = now.iteration;
    quick_.last = now.iteration;
    return false;
  }

  void extend(Count trips, Count more = kSampledAtFirst) { raise_to(until_, trips + more); }

  void log() {
    read_marks();
    for (std::size_t i = 0; i < first_work_.size(); ++i) {
      for (const Span& span : {is_repeat ? Span() : first_suspicion_[i], covered_[i] ? Span() : first_work_[i]}) {
        if (span.first) Record("revisit").number("first", span.first).number("last", span.last);
      }
    }
  }

 private:
  void read_marks() {
    if (unread_ == 0) return;
    for (int i = 0; i < statements; ++i) {
      if (marks[i].worked == Flag::yes && !first_work_[i].first) first_work_[i] = quick_;
      if (marks[i].suspicion != Evidence() && !first_suspicion_[i].first) first_suspicion_[i] = quick_;
      marks[i] = Mark();
    }
    unread_ = 0;
  }

  Count until_ = kSampledAtFirst;
  std::unique_ptr<bool[]> covered_;
  bool* outer_ = nullptr;
  std::vector<Span> first_work_, first_suspicion_;
  Span quick_;  // the iterations whose marks are unread
  int unread_ = 0;
};

}  // namespace audit
}  // namespace convloom

#endif
