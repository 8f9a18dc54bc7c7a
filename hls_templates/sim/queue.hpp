// A stream for C simulation, where each process runs to its end before the next starts. It has no
// bound, so it cannot show a FIFO that is too shallow; the audit does. Never synthesized.
#ifndef CONVLOOM_QUEUE_HPP
#define CONVLOOM_QUEUE_HPP

#include <cstddef>
#include <new>
#include <stdexcept>
#include <string>

#include "spool.hpp"

namespace convloom {

// Either of these would hang the hardware.
struct StreamFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The part that does not depend on the beat's type: a design has dozens of those.
class ByteQueue {
 public:
  explicit ByteQueue(const char* name) : name_(name) {}
  ByteQueue(const ByteQueue&) = delete;
  ByteQueue& operator=(const ByteQueue&) = delete;

  // The first fault unwinds past the other streams, which then hold data through no fault of their own.
  __attribute__((noinline)) ~ByteQueue() noexcept(false) {
    if (spool_.bytes() > 0 && !std::uncaught_exception()) stop("was left with data that nothing read");
  }

 protected:
  const void* front() {
    if (!spool_.has_front()) stop(spool_.bytes() ? kNoRoom : "was read more often than it was written");
    return spool_.front();
  }

  void pop(std::size_t size) { spool_.pop(size); }

  void* push(std::size_t size) {
    if (!spool_.has_room(size)) stop(kNoRoom);
    return spool_.push(size);
  }

 private:
  static constexpr const char* kNoRoom = "found no room for its frames, in memory or in a temporary file";

  [[noreturn]] __attribute__((noinline, cold)) void stop(const char* what) const {
    throw StreamFault(std::string("stream ") + name_ + " " + what);
  }

  const char* name_;
  Spool spool_;
};

template <typename T>
class Queue : ByteQueue {
 public:
  explicit Queue(const char* name = "(unnamed)") : ByteQueue(name) {}

  T read() {
    const T beat = *static_cast<const T*>(front());
    pop(sizeof beat);
    return beat;
  }

  // As a T and not as bytes, so that lanes go from registers straight to their places.
  void write(const T& beat) { new (push(sizeof beat)) T(beat); }
};

}  // namespace convloom

#endif
