// Every element type, read and written by arithmetic rather than by the library's tricks with bits.
#pragma once

#include <primlet/tensor.hpp>

#include <cstddef>

namespace primlet::oracle {

bool is_integer(data_type type);

/// For s4 and u4 these two use the low half of the byte.
double decode(data_type type, const std::byte* element);

/// Rounds to nearest even. Integers saturate and take NaN as 0; FP8 saturates unless told not to.
void encode(data_type type, double value, std::byte* element, bool saturate = true);

/// What `value` becomes in that type.
double rounded(data_type type, double value, bool saturate = true);

/// The distance between neighbouring values of a floating-point type at `value`.
double ulp(data_type type, double value);

double largest_finite(data_type type);

/// A view's elements as f64, by offset.
class element_reader {
public:
    explicit element_reader(const const_view& tensor);

    double operator[](std::int64_t offset) const {
        if (type_ == f32)
            return static_cast<const float*>(data_)[offset];
        if (bytes_ == 2)
            return table_[static_cast<const std::uint16_t*>(data_)[offset]];
        if (bytes_ == 1)
            return table_[static_cast<const std::uint8_t*>(data_)[offset]];
        if (bytes_ == 0)
            return table_[static_cast<const std::uint8_t*>(data_)[offset >> 1] >> (offset & 1) * 4 & 15];
        return decoded(offset);
    }

private:
    [[nodiscard]] double decoded(std::int64_t offset) const;

    const void* data_;
    data_type type_;
    int bytes_;                    ///< Of an element, or of a whole block.
    const float* table_ = nullptr; ///< Every value of a type of 16 bits or fewer.
};

} // namespace primlet::oracle
