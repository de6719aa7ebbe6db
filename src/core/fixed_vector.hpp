#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <initializer_list>

namespace primlet::core {

/// A vector with inline storage, so that execute allocates nothing. Unused elements are neither set nor copied.
template <class T, int Capacity>
class fixed_vector {
public:
    fixed_vector() noexcept {} // NOLINT(modernize-use-equals-default): `= default` would zero the storage
    fixed_vector(const T* first, int count) : size_(count) { std::copy_n(first, count, begin()); }
    fixed_vector(int count, const T& value) : size_(count) { std::fill_n(begin(), count, value); }
    fixed_vector(std::initializer_list<T> items) : fixed_vector(items.begin(), static_cast<int>(items.size())) {}
    fixed_vector(const fixed_vector& other) : size_(other.size_) { copy_items(other); }

    fixed_vector& operator=(const fixed_vector& other) {
        if (this != &other) {
            size_ = other.size_;
            copy_items(other);
        }
        return *this;
    }

    T& push_back(const T& item) {
        assert(size_ < Capacity);
        return items_[size_++] = item;
    }
    void pop_back() { --size_; }

    [[nodiscard]] int size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }
    T& operator[](int index) { return items_[index]; }
    const T& operator[](int index) const { return items_[index]; }
    T& back() { return items_[size_ - 1]; }
    [[nodiscard]] const T& back() const { return items_[size_ - 1]; }
    T* begin() { return items_.data(); }
    T* end() { return items_.data() + size_; }
    [[nodiscard]] const T* begin() const { return items_.data(); }
    [[nodiscard]] const T* end() const { return items_.data() + size_; }

    bool operator==(const fixed_vector& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

private:
    void copy_items(const fixed_vector& other) {
        // The second test bounds the loop for the compiler, which otherwise calls memcpy for a handful of bytes.
        for (int index = 0; index < size_ && index < Capacity; ++index)
            items_[index] = other.items_[index];
    }

    std::array<T, Capacity> items_;
    int size_ = 0;
};

} // namespace primlet::core
