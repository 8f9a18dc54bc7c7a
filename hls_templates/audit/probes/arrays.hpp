// Array and Rom as types that tell the recorder of every access.
#ifndef CONVLOOM_AUDIT_ARRAYS_HPP
#define CONVLOOM_AUDIT_ARRAYS_HPP

#include "numbers.hpp"

namespace convloom {
namespace audit {

struct Memory;

// An element, or a part of a memory on the way to one.
struct Address {
  Memory* memory;
  long offset;
};

Memory* open_ram(const void* code, const void* blank, int element_size, const int* sizes, int rank);
Memory* open_rom(const void* values, int value_size, bool is_signed, int rows, int banks, int lanes);
Address descend(Address outer, int remaining_rank, long long index);
const void* read_ram(Address address);
void write_ram(Address address, const void* element);
Cell read_rom(Address bank, long long lane);

// Stands for `memory[i]` until it is known to be a read or a write.
template <typename T>
struct Element {
  AUDIT_THIN operator const T&() const { return *static_cast<const T*>(read_ram(address)); }
  AUDIT_THIN void operator=(const T& element) const { write_ram(address, &element); }
  void operator=(const Element& other) const { *this = static_cast<const T&>(other); }

  Address address;
};

template <typename T, int Rank>
struct Slice {
  using Inner = std::conditional_t<Rank == 1, Element<T>, Slice<T, Rank - 1>>;
  AUDIT_THIN Inner operator[](long long index) const { return {descend(address, Rank, index)}; }

  Address address;
};

// The contents live with the recorder, so a long line buffer needs no stack.
template <typename T, int... Sizes>
struct Ram : Slice<T, sizeof...(Sizes)> {
  Ram() {
    const T blank = T();
    const int sizes[] = {Sizes...};
    this->address = {open_ram(__builtin_return_address(0), &blank, sizeof blank, sizes, sizeof...(Sizes)), 0};
  }
  Ram(const Ram&) = delete;
};

struct TableBank {
  AUDIT_THIN Cell operator[](long long lane) const { return read_rom(address, lane); }

  Address address;
};

struct TableRow {
  AUDIT_THIN TableBank operator[](long long bank) const { return {descend(address, 2, bank)}; }

  Address address;
};

// A plain aggregate, so that a list of numbers initializes it at no cost. The list gets one more pair of braces.
template <typename T, int Rows, int Banks, int Lanes>
struct Table {
  AUDIT_THIN Memory* memory() const {
    return open_rom(values, sizeof(T), std::is_signed<T>::value, Rows, Banks, Lanes);
  }
  AUDIT_THIN TableRow operator[](long long row) const { return {descend({memory(), 0}, 3, row)}; }

  T values[Rows][Banks][Lanes];
};

}  // namespace audit
}  // namespace convloom

#endif
