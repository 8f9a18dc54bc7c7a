// A bus word as the bytes that it covers in memory. Never synthesized.
#ifndef CONVLOOM_WORD_HPP
#define CONVLOOM_WORD_HPP

#include <cstdint>

namespace convloom {

template <int Bits>
struct Word {
  Word(int low_byte = 0) : bytes{static_cast<std::uint8_t>(low_byte)} {}
  std::uint8_t bytes[Bits / 8];
};

template <int FieldBits, int Bits>
int get_field(const Word<Bits>& word, int field) {
  int value = 0;
  for (int i = 0; i < FieldBits / 8; ++i) value |= word.bytes[field * FieldBits / 8 + i] << (8 * i);
  return value;
}

template <int FieldBits, int Bits>
void set_field(Word<Bits>& word, int field, int value) {
  for (int i = 0; i < FieldBits / 8; ++i) {
    word.bytes[field * FieldBits / 8 + i] = static_cast<std::uint8_t>(value >> (8 * i));
  }
}

}  // namespace convloom

#endif
