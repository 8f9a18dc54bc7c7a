// Array and Rom as types that tell the recorder of every access.
#ifndef CONVLOOM_AUDIT_ARRAYS_HPP
#define CONVLOOM_AUDIT_ARRAYS_HPP

#include "integers.hpp"

namespace convloom {
namespace audit {

// As much of a memory as a quick iteration needs.
struct MemoryBase {
  char* bytes = nullptr;
  bool watches_reuse = true;
};

// An element, or a part of a memory on the way to one.
struct Address {
  MemoryBase* memory;
  long offset;
};

MemoryBase* open_ram(const void* blank, int element_size, const int* sizes, int rank);
MemoryBase* open_rom(const void* values, int value_size, bool is_signed, int rows, int banks, int lanes);
Address descend(Address outer, int size, long long index);
const void* read_ram(Address address);
void write_ram(Address address, const void* element);
void count_reuse(Address address, bool is_write);
Scalar read_rom(Address bank, long long lane);

// An index that does no harm.
template <int Size>
AUDIT_INLINE long check_quickly(unsigned long long index) {
  suspect(index >= Size);
  return index < Size ? index : 0;
}

template <int Size>
AUDIT_INLINE Address part(Address outer, long long index) {
  AUDIT_IF_QUICK({outer.memory, outer.offset * Size + check_quickly<Size>(index)});
  return descend(outer, Size, index);
}

// Stands for `memory[i]` until it is known to be a read or a write.
template <typename T>
struct Element {
  AUDIT_INLINE operator const T&() const {
    AUDIT_IF_QUICK(*reach(false));
    return *static_cast<const T*>(read_ram(address));
  }

  AUDIT_INLINE void operator=(const T& element) const {
    AUDIT_IF_QUICK(static_cast<void>(*reach(true) = element));
    const T copy = element;  // so that the element can stay in registers
    write_ram(address, &copy);
  }

  void operator=(const Element& other) const { *this = static_cast<const T&>(other); }

  AUDIT_INLINE T* reach(bool is_write) const {
    mark_work();
    if (address.memory->watches_reuse) count_reuse(address, is_write);
    return reinterpret_cast<T*>(address.memory->bytes) + address.offset;
  }

  Address address;
};

template <typename T, int Size, int... Inner>
struct Slice {
  AUDIT_INLINE Slice<T, Inner...> operator[](long long index) const { return {part<Size>(address, index)}; }

  Address address;
};

template <typename T, int Size>
struct Slice<T, Size> {
  AUDIT_INLINE Element<T> operator[](long long index) const { return {part<Size>(address, index)}; }

  Address address;
};

// The contents live with the recorder, so a long line buffer needs no stack.
template <typename T, int... Sizes>
struct Ram : Slice<T, Sizes...> {
  Ram() {
    const T blank = T();
    const int sizes[] = {Sizes...};
    this->address = {open_ram(&blank, sizeof blank, sizes, sizeof...(Sizes)), 0};
  }
  Ram(const Ram&) = delete;
};

template <typename Rom>
struct TableBank {
  AUDIT_INLINE Scalar operator[](long long lane) const { return rom.read(row, bank, lane); }

  const Rom& rom;
  long long row, bank;
};

template <typename Rom>
struct TableRow {
  AUDIT_INLINE TableBank<Rom> operator[](long long bank) const { return {rom, row, bank}; }

  const Rom& rom;
  long long row;
};

// A plain aggregate, so that a list of numbers initializes it at no cost. The list gets one more pair of braces.
template <typename T, int Rows, int Banks, int Lanes>
struct Table {
  AUDIT_INLINE MemoryBase* memory() const {
    return open_rom(values, sizeof(T), std::is_signed<T>::value, Rows, Banks, Lanes);
  }
  AUDIT_INLINE TableRow<Table> operator[](long long row) const { return {*this, row}; }

  AUDIT_INLINE Scalar read(unsigned long long row, unsigned long long bank, unsigned long long lane) const {
    AUDIT_IF_QUICK(read_quickly(check_quickly<Rows>(row), check_quickly<Banks>(bank), check_quickly<Lanes>(lane)));
    return read_rom(part<Banks>(part<Rows>({memory(), 0}, row), bank), lane);
  }

  AUDIT_INLINE Scalar read_quickly(long row, long bank, long lane) const {
    mark_work();
    return {static_cast<long long>(values[row][bank][lane]), 8 * sizeof(T) + !std::is_signed<T>::value};
  }

  T values[Rows][Banks][Lanes];
};

}  // namespace audit
}  // namespace convloom

#endif
