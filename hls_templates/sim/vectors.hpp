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

// Memory as a board hands it out: not zeroed.
template <int BusBits>
std::vector<Word<BusBits>> stale_words(int words) {
  Word<BusBits> word = 0;
  for (int i = 0; i < BusBits / 8; ++i) set_field<8, BusBits>(word, i, 0xA5);
  return std::vector<Word<BusBits>>(words, word);
}

// The value at (y, x, c) is field y * row_fields + x * pixel_fields + channel_fields[c] of its frame.
struct Layout {
  int height, width, field_bits, row_fields, pixel_fields;
  std::vector<int> channel_fields;
};

template <int BusBits>
unsigned read_field(const Word<BusBits>* frame, int field, int field_bits) {
  unsigned value = 0;
  for (int i = 0; i < field_bits / 8; ++i) {
    const int byte = field * (field_bits / 8) + i;
    const unsigned part = get_field<8, BusBits>(frame[byte / (BusBits / 8)], byte % (BusBits / 8));
    value |= part << (8 * i);
  }
  return value;
}

// Counts the wrong values, and prints the first few. Fields that no layout names do not matter.
template <int BusBits>
int count_mismatches(const char* path, const std::vector<Word<BusBits>>& found, int frames,
                     const std::vector<Layout>& layouts) {
  const int words = static_cast<int>(found.size()) / frames;
  const std::vector<Word<BusBits>> expected = read_words<BusBits>(path, frames * words);
  int mismatches = 0;
  for (int frame = 0; frame < frames; ++frame) {
    for (const Layout& layout : layouts) {
      for (int pixel = 0; pixel < layout.height * layout.width; ++pixel) {
        const int first = pixel / layout.width * layout.row_fields + pixel % layout.width * layout.pixel_fields;
        for (const int channel : layout.channel_fields) {
          const int field = first + channel;
          const unsigned is = read_field<BusBits>(&found[frame * words], field, layout.field_bits);
          const unsigned should_be = read_field<BusBits>(&expected[frame * words], field, layout.field_bits);
          if (is != should_be && ++mismatches <= 10) {
            std::printf("%s: frame %d, field %d is 0x%x and should be 0x%x\n", path, frame, field, is, should_be);
          }
        }
      }
    }
  }
  return mismatches;
}

}  // namespace convloom

#endif
