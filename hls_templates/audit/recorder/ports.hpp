// The external memory behind the top function's ports.
#ifndef CONVLOOM_AUDIT_PORTS_HPP
#define CONVLOOM_AUDIT_PORTS_HPP

#include <cstring>
#include <vector>

#include "../probes/channels.hpp"
#include "traffic.hpp"

namespace convloom {
namespace audit {

constexpr int kBurstCycles = 64;    // the tool's own figure for starting a burst
constexpr long kMarginWords = 256;  // on both sides of a port's memory, to tell a stray access from a local word

struct Port {
  const char* vector_path;
  long words;
  int word_size = 0;
  bool is_input = false;
  std::vector<char> memory;
  long last_word[2] = {-1, -1};  // read, and written
  std::uint32_t last_moment[2] = {0, 0};
  Traffic traffic;
};

std::vector<Port> ports;
std::size_t ports_opened = 0;

// The last frames of the test vectors, since those hold the extreme values. Too few are repeated.
void fill(char* memory, long size, const char* path) {
  std::FILE* const file = std::fopen(path, "rb");
  if (file && std::fseek(file, -size, SEEK_END) != 0) std::rewind(file);
  const long found = file ? std::fread(memory, 1, size, file) : 0;
  for (long i = found; found > 0 && i < size; ++i) memory[i] = memory[i - found];
  if (file) std::fclose(file);
}

void* open_port(int bits, bool is_input) {
  Port& port = ports.at(ports_opened++);
  port.word_size = bits / 8;
  port.is_input = is_input;
  port.memory.resize((port.words + 2 * kMarginWords) * port.word_size);
  char* const first = &port.memory[kMarginWords * port.word_size];
  if (is_input) fill(first, port.words * port.word_size, port.vector_path);
  return first;
}

void count_transfer(const void* address, bool is_write) {
  for (Port& port : ports) {
    const auto first = reinterpret_cast<std::uintptr_t>(port.memory.data());
    const auto offset = reinterpret_cast<std::uintptr_t>(address) - first;
    if (offset >= port.memory.size()) continue;
    const long word = static_cast<long>(offset / port.word_size) - kMarginWords;
    if (word < 0 || word >= port.words) fatal("beyond-port", word, port.words);
    long& last = port.last_word[is_write];
    if (word == last && port.last_moment[is_write] == now.moment) return;
    if (last >= 0 && word != last + 1) now.step += kBurstCycles;
    last = word;
    port.last_moment[is_write] = now.moment;
    port.traffic.count(is_write);
  }
}

void read_word(const void* word) { count_transfer(word, false); }

void write_word(const void* word) { count_transfer(word, true); }

void copy_word(void* to, const void* from, int size) {
  read_word(from);
  write_word(to);
  std::memmove(to, from, size);
}

void log_ports(std::FILE* steps_file) {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    Record("port").number("bits", 8 * ports[i].word_size).number("burst_cycles", kBurstCycles);
    ports[i].traffic.log(i, steps_file);
  }
}

}  // namespace audit
}  // namespace convloom

#endif
