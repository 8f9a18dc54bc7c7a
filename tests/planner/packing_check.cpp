// Runs add_dot_pair on whole chains of every combination of extreme operands, and prints a verdict for each case.
#include <cstdio>

#include "kernels/convolve.hpp"

using namespace convloom;

template <int Shift, int Chain, int PairedBits, int PairedLow, int SharedBits, int SharedLow>
void check() {
  const int paired_ends[] = {PairedLow, -1, 0, 1, (1 << (PairedBits - 1)) - 1};
  const int shared_ends[] = {SharedLow, -1, 0, 1, (1 << (SharedBits - 1)) - 1};
  bool exact = true;
  for (const int low : paired_ends) {
    for (const int high : paired_ends) {
      for (const int common : shared_ends) {
        Int<PairedBits> paired[2 * Chain];
        Int<SharedBits> shared[Chain];
        for (int i = 0; i < Chain; ++i) {
          paired[i] = low;
          paired[Chain + i] = high;
          shared[i] = common;
        }
        Int<32> low_total = 0, high_total = 0;
        constexpr int kPairBits = Shift + PairedBits + (PairedLow == -(1 << (PairedBits - 1)));
        add_dot_pair<Chain, Shift, Chain, kPairBits, PairedBits, SharedBits, 32>(paired, 0, Chain, shared, 0,
                                                                                 low_total, high_total);
        exact = exact && low_total == Chain * low * common && high_total == Chain * high * common;
      }
    }
  }
  std::puts(exact ? "exact" : "wrong");
}

int main() {
#include "cases.inc"
}
