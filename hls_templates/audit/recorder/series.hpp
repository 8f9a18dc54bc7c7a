// The steps at which a channel's beats move, in blocks that share their patterns.
// planner/stream/series.py has the form.
#ifndef CONVLOOM_AUDIT_SERIES_HPP
#define CONVLOOM_AUDIT_SERIES_HPP

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "log.hpp"

namespace convloom {
namespace audit {

class Series {
 public:
  void add(Count step) {
    const int within = length_++ % kBlockBeats;
    if (within == 0) starts_.push_back(step);
    block_[within] = step - starts_.back();
    if (within == kBlockBeats - 1) close_block();
  }

  // Ends the series.
  void log(Record& record) {
    if (const int used = length_ % kBlockBeats) {
      std::fill(block_.begin() + used, block_.end(), block_[used - 1]);
      close_block();
    }
    std::vector<Count> patterns(known_.size() * kBlockBeats);
    for (const auto& one : known_) std::copy_n(one.first.begin(), kBlockBeats, &patterns[one.second * kBlockBeats]);
    record.number("beats", length_).number("block_beats", kBlockBeats).series("starts", starts_)
        .series("kinds", kinds_).series("patterns", patterns);
  }

 private:
  static constexpr int kBlockBeats = 256;
  using Block = std::array<Count, kBlockBeats>;

  __attribute__((noinline)) void close_block() {
    if (!last_ || last_->first != block_) last_ = &*known_.insert({block_, known_.size()}).first;
    kinds_.push_back(last_->second);
  }

  Count length_ = 0;
  Block block_;
  std::vector<Count> starts_, kinds_;
  std::map<Block, Count> known_;
  const std::pair<const Block, Count>* last_ = nullptr;
};

}  // namespace audit
}  // namespace convloom

#endif
