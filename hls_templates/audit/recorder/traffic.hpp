// Who moves each beat of a stream or a port, and in which step. The replay works from these steps.
#ifndef CONVLOOM_AUDIT_TRAFFIC_HPP
#define CONVLOOM_AUDIT_TRAFFIC_HPP

#include <vector>

#include "position.hpp"

namespace convloom {
namespace audit {

// One process's reads of a channel, or its writes.
struct End {
  int process;
  bool is_write;
  std::vector<int> trail;  // of its first access
  std::vector<std::uint32_t> steps;
  std::uint32_t moment = 0;
  int at_once = 0, most_at_once = 1;
  std::vector<int> second_trail;  // of the first access that was not alone in its iteration
};

class Traffic {
 public:
  void count(bool is_write) {
    constexpr std::size_t kMostBeats = 1 << 26;
    End& end = find(is_write);
    if (end.steps.size() == kMostBeats) fatal("endless");
    end.steps.push_back(now.step);
    progress = progress + 1;
    end.at_once = end.moment == now.moment && now.loop ? end.at_once + 1 : 1;
    end.moment = now.moment;
    if (end.at_once > 1 && end.second_trail.empty()) end.second_trail = Trail().kept();
    raise_to(end.most_at_once, end.at_once);
  }

  void log(int channel, std::FILE* steps_file) const {
    for (const End& end : ends_) {
      Record("end").number("channel", channel).number("process", end.process).number("is_write", end.is_write)
          .number("beats", end.steps.size()).number("most_at_once", end.most_at_once)
          .list("trail", end.trail).list("second_trail", end.second_trail);
      std::fwrite(end.steps.data(), sizeof end.steps[0], end.steps.size(), steps_file);
    }
  }

 private:
  End& find(bool is_write) {
    for (End& end : ends_) {
      if (end.process == now.process && end.is_write == is_write) return end;
    }
    ends_.push_back({now.process, is_write, Trail().kept()});
    return ends_.back();
  }

  std::vector<End> ends_;
};

}  // namespace audit
}  // namespace convloom

#endif
