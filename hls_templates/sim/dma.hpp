// What a DMA engine does at an AXI4-Stream port, for the simulators. Never synthesized.
#ifndef CONVLOOM_DMA_HPP
#define CONVLOOM_DMA_HPP

#include <stdexcept>

#include "../kernels/axis.hpp"

namespace convloom {

template <int Bits>
void memory_to_axis(const Word<Bits>* memory, Axis<Bits>& port, int frames, int words) {
  for (int i = 0; i < frames * words; ++i) {
    Transfer<Bits> transfer;
    transfer.data = memory[i];
    transfer.keep = -1;
    transfer.strb = -1;
    transfer.last = i + 1 == frames * words;
    port.write(transfer);
  }
}

// A real engine would hang without TLAST, cut a frame short at an early one, and skip bytes without TKEEP.
template <int Bits>
void axis_to_memory(Axis<Bits>& port, Word<Bits>* memory, int frames, int words) {
  for (int i = 0; i < frames * words; ++i) {
    const Transfer<Bits> transfer = port.read();
    if (static_cast<bool>(transfer.last) != ((i + 1) % words == 0)) {
      throw std::runtime_error("TLAST does not mark the last word of each frame");
    }
    if (transfer.keep != decltype(transfer.keep)(-1)) throw std::runtime_error("TKEEP drops bytes");
    memory[i] = transfer.data;
  }
}

}  // namespace convloom

#endif
