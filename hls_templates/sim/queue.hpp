// A stream for C simulation, where each process runs to its end before the next starts. It has no
// bound, so it cannot show a FIFO that is too shallow; the audit does. Never synthesized.
#ifndef CONVLOOM_QUEUE_HPP
#define CONVLOOM_QUEUE_HPP

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>
#include <string>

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

  __attribute__((noinline)) ~ByteQueue() noexcept(false) {
    const bool drained = head_ == tail_;
    std::free(bytes_);
    if (!drained) fail("was left with data that nothing read");
  }

 protected:
  void take(void* beat, std::size_t size) {
    if (head_ == tail_) fail("was read more often than it was written");
    std::memcpy(beat, bytes_ + head_, size);
    head_ += size;
    if (head_ == tail_) release();
  }

  void put(const void* beat, std::size_t size) {
    if (tail_ + size > capacity_) grow(size);
    std::memcpy(bytes_ + tail_, beat, size);
    tail_ += size;
  }

 private:
  __attribute__((noinline)) void grow(std::size_t size) {
    capacity_ = 2 * capacity_ + 64 * size;
    void* const larger = std::realloc(bytes_, capacity_);
    if (!larger) throw std::bad_alloc();
    bytes_ = static_cast<char*>(larger);
  }

  // Keeps only the streams between running processes in memory.
  __attribute__((noinline)) void release() {
    std::free(bytes_);
    bytes_ = nullptr;
    head_ = tail_ = capacity_ = 0;
  }

  // The first fault unwinds past the other streams, which then hold data through no fault of their own.
  __attribute__((noinline, cold)) void fail(const char* what) const {
    if (!std::uncaught_exception()) throw StreamFault(std::string("stream ") + name_ + " " + what);
  }

  const char* name_;
  char* bytes_ = nullptr;
  std::size_t head_ = 0, tail_ = 0, capacity_ = 0;
};

template <typename T>
class Queue : ByteQueue {
 public:
  explicit Queue(const char* name = "(unnamed)") : ByteQueue(name) {}

  T read() {
    T beat;
    take(&beat, sizeof beat);
    return beat;
  }

  void write(const T& beat) { put(&beat, sizeof beat); }
};

}  // namespace convloom

#endif
