// Test vectors: the bytes of a port's memory, from a file. Never synthesized.
#ifndef CONVLOOM_VECTORS_HPP
#define CONVLOOM_VECTORS_HPP

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>

#include "../kernels/types.hpp"

namespace convloom {

template <int BusBits>
std::vector<Word<BusBits>> read_words(const char* path, int words) {
  constexpr int kWordBytes = BusBits / 8;
  std::ifstream file(path, std::ios::binary);
  const std::vector<char> bytes((std::istreambuf_iterator<char>(file)), std::istreambuf_iterator<char>());
  if (bytes.size() != static_cast<std::size_t>(words) * kWordBytes) {
    std::printf("FAIL: %s is missing, or does not hold %d words of %d bits\n", path, words, BusBits);
    std::exit(1);
  }
  std::vector<Word<BusBits>> memory(words, Word<BusBits>(0));
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    set_field<8, BusBits>(memory[i / kWordBytes], i % kWordBytes, static_cast<unsigned char>(bytes[i]));
  }
  return memory;
}

// Counts the wrong values, and prints the first few. What pads a frame's last word does not matter.
template <int FieldBits, int BusBits>
int count_mismatches(const char* path, const std::vector<Word<BusBits>>& found, int frames, int values) {
  constexpr int kFields = BusBits / FieldBits;
  const int words = ceil_div(values, kFields);
  const std::vector<Word<BusBits>> expected = read_words<BusBits>(path, frames * words);
  int mismatches = 0;
  for (int frame = 0; frame < frames; ++frame) {
    for (int i = 0; i < values; ++i) {
      const int word = frame * words + i / kFields;
      const int is = get_field<FieldBits, BusBits>(found[word], i % kFields);
      const int should_be = get_field<FieldBits, BusBits>(expected[word], i % kFields);
      if (is != should_be && ++mismatches <= 10) {
        std::printf("%s: frame %d, value %d is 0x%x and should be 0x%x\n", path, frame, i, is, should_be);
      }
    }
  }
  return mismatches;
}

}  // namespace convloom

#endif
