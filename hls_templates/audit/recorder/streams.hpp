// Streams. Each process runs to its end before the next starts, so they are unbounded here.
#ifndef CONVLOOM_AUDIT_STREAMS_HPP
#define CONVLOOM_AUDIT_STREAMS_HPP

#include <cstring>
#include <vector>

#include "memories.hpp"
#include "traffic.hpp"

namespace convloom {
namespace audit {

struct Channel {
  Channel(const void* blank, int beat_size) : layout(blank, beat_size) {
    for (int i = 0; i < layout.cells; ++i) lane_bits.push_back(bits_of(static_cast<const Cell*>(blank)[i]));
    lane_size = layout.widest < 16 ? 2 : layout.widest < 32 ? 4 : sizeof(long long);
    kept_size = layout.cells ? layout.cells * lane_size : layout.size;
  }

  int site = current_site();
  int depth = 2, depth_site = 0, storage = 0;
  Layout layout;
  std::vector<int> lane_bits;
  int lane_size, kept_size;
  std::vector<char> queue;
  std::size_t head = 0;
  long written = 0, missed = 0;
  Traffic traffic;
};

std::vector<Channel*> streams;

// A stream may hold whole frames, so a lane is kept in a native integer whose least value stands for poison.
template <typename Lane>
constexpr Lane kPoisonLane = static_cast<Lane>(1ull << (8 * sizeof(Lane) - 1));

template <typename Lane>
void keep(const Channel& stream, const Cell* cells, char* kept) {
  for (int i = 0; i < stream.layout.cells; ++i) {
    needed_by_end(cells[i]);
    reinterpret_cast<Lane*>(kept)[i] = cells[i].tag & kPoisonTag ? kPoisonLane<Lane> : cells[i].value;
  }
}

template <typename Lane>
void restore(const Channel& stream, const char* kept, Cell* cells) {
  for (int i = 0; i < stream.layout.cells; ++i) {
    const Lane value = reinterpret_cast<const Lane*>(kept)[i];
    const unsigned bits = stream.lane_bits[i];
    cells[i] = make_cell(value, {bits, value == kPoisonLane<Lane> ? kPoison : 0u, 1, kCycle});
  }
}

Channel* open_stream(const void* blank, int beat_size) {
  streams.push_back(new Channel(blank, beat_size));
  return streams.back();
}

void write_stream(Channel* stream, const void* beat) {
  stream->traffic.count(true);
  ++stream->written;
  stream->queue.resize(stream->queue.size() + stream->kept_size);
  char* const kept = &stream->queue.end()[-stream->kept_size];
  if (stream->layout.cells == 0) {
    std::memcpy(kept, beat, stream->kept_size);
  } else {
    const auto encode = stream->lane_size == 2 ? keep<std::int16_t>
                        : stream->lane_size == 4 ? keep<std::int32_t>
                                                 : keep<long long>;
    encode(*stream, static_cast<const Cell*>(beat), kept);
  }
}

// An empty stream gives zeros, so that the run can go on to show the cause.
void read_stream(Channel* stream, void* beat) {
  constexpr long kMostMissed = 1 << 20;
  stream->traffic.count(false);
  if (stream->queue.empty()) {
    if (++stream->missed > 8 * stream->written + kMostMissed) fatal("endless");
    stream->queue.resize(stream->kept_size);
  }
  const char* const kept = &stream->queue[stream->head];
  if (stream->layout.cells == 0) {
    std::memcpy(beat, kept, stream->kept_size);
  } else {
    const auto decode = stream->lane_size == 2 ? restore<std::int16_t>
                        : stream->lane_size == 4 ? restore<std::int32_t>
                                                 : restore<long long>;
    decode(*stream, kept, static_cast<Cell*>(beat));
  }
  stream->head += stream->kept_size;
  if (stream->head == stream->queue.size()) {
    stream->queue = std::vector<char>();
    stream->head = 0;
  }
}

void set_depth(Subject subject, int site, int depth) {
  if (!subject.stream) return;
  subject.stream->depth = depth;
  subject.stream->depth_site = site;
}

void bind_storage(Subject subject, int site, int read_cycles) {
  if (subject.stream) subject.stream->storage = site;
  if (!subject.memory) return;
  subject.memory->storage = site;
  subject.memory->read_cycles = read_cycles;
}

void log_streams(int first_channel, std::FILE* steps_file) {
  for (const Channel* stream : streams) {
    Record("stream").number("site", stream->site).number("bits", stream->layout.bits).number("depth", stream->depth)
        .number("depth_site", stream->depth_site).number("storage", stream->storage).number("missed", stream->missed)
        .number("left_over", (stream->queue.size() - stream->head) / stream->kept_size);
    stream->traffic.log(first_channel++, steps_file);
  }
}

}  // namespace audit
}  // namespace convloom

#endif
