// Runs whole chains of packed products on every combination of extreme operands, and prints a verdict for each case.
#include <cstdio>

#include "kernels/products.hpp"

using namespace convloom;

enum Kind { kOutputs, kPixelPairs, kQuads };

// Two pixels by two outputs, in one chain.
template <Kind Packed, int Shift, int Chain, int WeightBits, int HasLowest, int Bits>
struct Config {
  static constexpr int kBits = Bits, kWeightBits = WeightBits, kSumBits = 32, kHasSpareBit = HasLowest;
  static constexpr int kWindowLanes = 1, kInLanes = Chain, kDspLength = Chain;
  static constexpr int kPixels = 2, kGroupLanes = 1, kOutLanes = 2;
  static constexpr int kPairedPixels = Packed == kOutputs ? 0 : 2, kPairedOutputs = 2;
  static constexpr int kQuadOutputs = Packed == kQuads ? 2 : 0;
  static constexpr int kOutputShift = Shift, kPixelShift = Shift, kQuadShift = Packed == kQuads ? Shift : 2;
  static constexpr int kOutputChain = Chain, kPixelChain = Chain, kQuadChain = Chain, kLoneChain = 1;
  static constexpr int kLutProduct = kByMultiplier;
};

template <Kind Packed, int Shift, int Chain, int WeightBits, int HasLowest, int Bits>
void check() {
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
      weights[i] = w[i % 2];
      operands[i] = x[i / Chain];
    }
    Int<32> sums[4];
    Products<Config<Packed, Shift, Chain, WeightBits, HasLowest, Bits>>::multiply(weights, operands, sums);
    for (int i = 0; i < 4; ++i) exact = exact && sums[i] == Chain * x[i / 2] * w[i % 2];
  }
  std::puts(exact ? "exact" : "wrong");
}

int main() {
#include "cases.inc"
}
