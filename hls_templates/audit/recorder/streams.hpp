// Streams. Each process runs to its end before the next starts, so they are unbounded here.
#ifndef CONVLOOM_AUDIT_STREAMS_HPP
#define CONVLOOM_AUDIT_STREAMS_HPP

#include <cstring>
#include <unordered_map>
#include <utility>
#include <vector>

#include "../../sim/spool.hpp"
#include "memories.hpp"
#include "traffic.hpp"

namespace convloom {
namespace audit {

struct Channel {
  Channel(const void* blank, int beat_size) : layout(blank, beat_size) {
    int max_bits = 0;
    for (int bits : layout.scalar_bits) raise_to(max_bits, bits);
    lane_size = max_bits < 16 ? 2 : max_bits < 32 ? 4 : sizeof(long long);
    kept_size = layout.scalars.size() * lane_size;
    for (const Layout::Span& span : layout.others) kept_size += span.size;
  }

  int position = current_position();
  int depth = 2, depth_position = 0, storage = 0;
  Layout layout;
  Count opened = 0;  // the epoch of its declaration
  int lane_size, kept_size;
  Spool queue;
  int writer = kNoProcess;
  long written = 0, missed = 0, left_over = 0;
  Traffic traffic;
};

std::vector<Channel*> streams;

// A stream may hold whole frames, so a lane is kept in a native integer whose minimum stands for poison.
template <typename Lane>
constexpr Lane kPoisonLane = static_cast<Lane>(1ull << (8 * sizeof(Lane) - 1));

template <typename Lane>
AUDIT_INLINE void keep(const Layout& layout, const char* beat, char* kept) {
  for (int offset : layout.scalars) {
    const Scalar& scalar = scalar_at(beat, offset);
    const Lane value = scalar.tag & kPoisonTag ? kPoisonLane<Lane> : scalar.value;
    std::memcpy(kept, &value, sizeof value);
    kept += sizeof value;
  }
  for (const Layout::Span& span : layout.others) kept = std::copy_n(beat + span.offset, span.size, kept);
}

template <typename Lane>
AUDIT_INLINE void restore(const Layout& layout, const char* kept, char* beat) {
  const std::uint64_t tag = make_scalar(0, {0, 0, 1, kCycle}).tag;
  const int* bits = layout.scalar_bits.data();
  for (int offset : layout.scalars) {
    Lane value;
    std::memcpy(&value, kept, sizeof value);
    kept += sizeof value;
    scalar_at(beat, offset) = {value, tag | *bits++ | (value == kPoisonLane<Lane> ? kPoisonTag : 0)};
  }
  for (const Layout::Span& span : layout.others) {
    std::copy_n(kept, span.size, beat + span.offset);
    kept += span.size;
  }
}

template <typename Action>
AUDIT_INLINE void with_lane(const Channel& stream, Action action) {
  stream.lane_size == 2 ? action(std::int16_t()) : stream.lane_size == 4 ? action(std::int32_t()) : action(0LL);
}

// A declaration that runs again is still one FIFO.
Channel* open_stream(const void* blank, int beat_size) {
  static std::unordered_map<std::uint64_t, int> numbers;  // from 1
  sample_whole_loop();
  for (std::uint64_t key = instance_key();; key += kNextCopy) {
    int& number = numbers[key];
    if (number == 0) {
      streams.push_back(new Channel(blank, beat_size));
      number = streams.size();
    }
    Channel* const stream = streams[number - 1];
    if (std::exchange(stream->opened, now.epoch) != now.epoch) return stream;
  }
}

inline char* push_beat(Channel& stream) {
  if (!stream.queue.has_room(stream.kept_size)) fatal("out-of-disk");
  return stream.queue.push(stream.kept_size);
}

void write_stream(Channel* stream, const void* beat) {
  stream->traffic.count(true, stream->kept_size);
  if (sampled) {
    for (int offset : stream->layout.scalars) needed_by_end(scalar_at(beat, offset));
  }
  stream->writer = now.process;
  ++stream->written;
  char* const kept = push_beat(*stream);
  with_lane(*stream, [&](auto lane) { keep<decltype(lane)>(stream->layout, static_cast<const char*>(beat), kept); });
}

// An empty stream gives zeros, so that the run can go on to show the cause.
void read_stream(Channel* stream, void* beat) {
  constexpr long kMaxMissed = 1 << 20;
  stream->traffic.count(false, stream->kept_size);
  if (!stream->queue.has_front() && stream->queue.bytes() == 0) {
    if (++stream->missed > 8 * stream->written + kMaxMissed) fatal("endless");
    std::memset(push_beat(*stream), 0, stream->kept_size);
  } else if (stream->writer != now.process) {
    watchdog.note_new_beat();
  }
  if (!stream->queue.has_front()) fatal("out-of-disk");
  const char* const kept = stream->queue.front();
  with_lane(*stream, [&](auto lane) { restore<decltype(lane)>(stream->layout, kept, static_cast<char*>(beat)); });
  stream->queue.pop(stream->kept_size);
}

// When a region ends. The run goes on as if the beats had been read, so that one fault makes one finding.
void empty_streams() {
  for (Channel* stream : streams) {
    stream->left_over += stream->queue.bytes() / stream->kept_size;
    stream->queue.clear();
  }
}

void set_depth(PragmaTarget target, int position, int depth) {
  if (!target.stream) return;
  target.stream->depth = depth;
  target.stream->depth_position = position;
}

void bind_storage(PragmaTarget target, int position, int read_cycles) {
  if (target.stream) target.stream->storage = position;
  Memory* const memory = static_cast<Memory*>(target.memory);
  if (!memory) return;
  memory->storage = position;
  memory->read_cycles = read_cycles;
}

void log_streams(int first_channel) {
  empty_streams();
  for (Channel* stream : streams) {
    Record("stream").number("position", stream->position).number("bits", stream->layout.bits)
        .number("depth", stream->depth).number("depth_position", stream->depth_position)
        .number("storage", stream->storage).number("missed", stream->missed).number("left_over", stream->left_over);
    stream->traffic.log(first_channel++);
  }
}

}  // namespace audit
}  // namespace convloom

#endif
