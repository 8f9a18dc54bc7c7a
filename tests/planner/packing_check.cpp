// Runs the packed dot products on whole chains of every combination of extreme operands, and prints a verdict for each.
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

template <int Shift, int Chain, int WeightBits, int HasLowest, int Bits>
void check_quad() {
  constexpr int kMostWeight = (1 << (WeightBits - 1)) - 1;
  const int weight_ends[] = {-kMostWeight - HasLowest, -1, 0, 1, kMostWeight};
  const int value_ends[] = {-(1 << (Bits - 1)), -1, 0, 1, (1 << (Bits - 1)) - 1};
  bool exact = true;
  for (int pick = 0; pick < 5 * 5 * 5 * 5; ++pick) {
    const int w[] = {weight_ends[pick % 5], weight_ends[pick / 5 % 5]};
    const int x[] = {value_ends[pick / 25 % 5], value_ends[pick / 125]};
    Int<WeightBits> weights[2 * Chain];
    Int<Bits> operands[2 * Chain];
    for (int i = 0; i < 2 * Chain; ++i) {
      weights[i] = w[i / Chain];
      operands[i] = x[i / Chain];
    }
    Int<32> totals[] = {0, 0, 0, 0};
    add_dot_quad<Chain, Shift, Chain, 2 * Shift + WeightBits + HasLowest, WeightBits, Bits, 32>(
        weights, 0, Chain, operands, 0, Chain, totals[0], totals[1], totals[2], totals[3]);
    for (int i = 0; i < 4; ++i) exact = exact && totals[i] == Chain * w[i / 2] * x[i % 2];
  }
  std::puts(exact ? "exact" : "wrong");
}

int main() {
#include "cases.inc"
}
