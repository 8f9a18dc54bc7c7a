// Beats of one size, first in, first out, without a bound. A stream holds whole frames here, so all but the
// oldest and the newest beats of a long one wait in a temporary file. Never synthesized.
#ifndef CONVLOOM_SPOOL_HPP
#define CONVLOOM_SPOOL_HPP

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <utility>

#ifndef CONVLOOM_SPOOL_BYTES
#define CONVLOOM_SPOOL_BYTES (16 << 20)
#endif

namespace convloom {

class Spool {
 public:
  Spool() = default;
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool() { clear(); }

  std::size_t bytes() const { return (stop_ - head_) + (saved_ - restored_) * page_ + (tail_ - newest_); }

  // Whether `push` may follow: false if neither memory nor disk has room.
  bool has_room(std::size_t size) { return __builtin_expect(tail_ != limit_, true) || make_room(size); }

  // Where to write the next beat.
  char* push(std::size_t size) { return std::exchange(tail_, tail_ + size); }

  // Whether `front` and `pop` may follow: false if it is empty, or the file cannot be read.
  bool has_front() { return __builtin_expect(head_ != stop_, true) || refill(); }

  const char* front() const { return head_; }

  void pop(std::size_t size) {
    head_ += size;
    if (__builtin_expect(head_ == stop_, false)) release();
  }

  __attribute__((noinline)) void clear() {
    std::free(oldest_);
    std::free(newest_);
    if (file_) std::fclose(file_);
    oldest_ = head_ = stop_ = newest_ = tail_ = limit_ = nullptr;
    file_ = nullptr;
    saved_ = restored_ = 0;
  }

 private:
  // Keeps only the streams between running processes in memory.
  __attribute__((noinline)) void release() {
    if (bytes() == 0) clear();
  }

  __attribute__((noinline)) bool make_room(std::size_t size) {
    const std::size_t used = tail_ - newest_;
    if (used < CONVLOOM_SPOOL_BYTES) {
      const std::size_t capacity = 2 * used + (kFirstBytes / size + 1) * size;
      char* const grown = static_cast<char*>(std::realloc(newest_, capacity));
      if (!grown) return false;
      newest_ = grown;
      tail_ = grown + used;
      limit_ = grown + capacity;
      return true;
    }
    if (!file_) file_ = std::tmpfile();
    page_ = used;
    tail_ = newest_;
    return file_ && std::fseek(file_, saved_++ * page_, SEEK_SET) == 0 && std::fwrite(newest_, page_, 1, file_) == 1;
  }

  __attribute__((noinline)) bool refill() {
    if (restored_ == saved_) {
      std::free(oldest_);
      oldest_ = head_ = newest_;
      stop_ = tail_;
      newest_ = tail_ = limit_ = nullptr;
      return head_ != stop_;
    }
    char* const page = static_cast<char*>(std::realloc(oldest_, page_));
    if (!page) return false;
    oldest_ = head_ = stop_ = page;
    if (std::fseek(file_, restored_ * page_, SEEK_SET) != 0 || std::fread(page, page_, 1, file_) != 1) return false;
    ++restored_;
    stop_ += page_;
    return true;
  }

  static constexpr std::size_t kFirstBytes = CONVLOOM_SPOOL_BYTES >> 10;

  char *oldest_ = nullptr, *head_ = nullptr, *stop_ = nullptr;   // beats are read from head_ up to stop_
  char *newest_ = nullptr, *tail_ = nullptr, *limit_ = nullptr;  // and written from tail_ up to limit_
  std::FILE* file_ = nullptr;
  std::size_t page_ = 0, saved_ = 0, restored_ = 0;  // a page's bytes, and the pages written and read back
};

}  // namespace convloom

#endif
