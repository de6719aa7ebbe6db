// Types, shapes and non-owning views.
#pragma once

#include <primlet/error.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <ranges>
#include <string_view>
#include <type_traits>

namespace primlet {

enum class data_type : primlet_type {
    undefined = PRIMLET_UNDEFINED,
    f32 = PRIMLET_F32,
    f64 = PRIMLET_F64,
    f16 = PRIMLET_F16,
    bf16 = PRIMLET_BF16,
    f8_e4m3 = PRIMLET_F8_E4M3,
    f8_e5m2 = PRIMLET_F8_E5M2,
    f8_e4m3_fnuz = PRIMLET_F8_E4M3_FNUZ,
    f8_e5m2_fnuz = PRIMLET_F8_E5M2_FNUZ,
    s8 = PRIMLET_S8,
    u8 = PRIMLET_U8,
    s16 = PRIMLET_S16,
    u16 = PRIMLET_U16,
    s32 = PRIMLET_S32,
    u32 = PRIMLET_U32,
    s64 = PRIMLET_S64,
    u64 = PRIMLET_U64,
    s4 = PRIMLET_S4,
    u4 = PRIMLET_U4,
    boolean = PRIMLET_BOOL,
    q8_0 = PRIMLET_Q8_0,
    q4_0 = PRIMLET_Q4_0,
    q5_0 = PRIMLET_Q5_0,
    q4_k = PRIMLET_Q4_K,
    q5_k = PRIMLET_Q5_K,
    q6_k = PRIMLET_Q6_K,
    iq4_nl = PRIMLET_IQ4_NL,
    mxfp4 = PRIMLET_MXFP4,
};

// Spelled out, because nvcc and some older compilers mishandle `using enum`.
inline constexpr data_type f32 = data_type::f32, f64 = data_type::f64, f16 = data_type::f16, bf16 = data_type::bf16;
inline constexpr data_type f8_e4m3 = data_type::f8_e4m3, f8_e4m3_fnuz = data_type::f8_e4m3_fnuz;
inline constexpr data_type f8_e5m2 = data_type::f8_e5m2, f8_e5m2_fnuz = data_type::f8_e5m2_fnuz;
inline constexpr data_type s4 = data_type::s4, s8 = data_type::s8, s16 = data_type::s16;
inline constexpr data_type u4 = data_type::u4, u8 = data_type::u8, u16 = data_type::u16;
inline constexpr data_type s32 = data_type::s32, s64 = data_type::s64, u32 = data_type::u32, u64 = data_type::u64;
inline constexpr data_type boolean = data_type::boolean;
inline constexpr data_type q8_0 = data_type::q8_0, q4_0 = data_type::q4_0, q5_0 = data_type::q5_0;
inline constexpr data_type q4_k = data_type::q4_k, q5_k = data_type::q5_k, q6_k = data_type::q6_k;
inline constexpr data_type iq4_nl = data_type::iq4_nl, mxfp4 = data_type::mxfp4;

inline int bits_of(data_type type) { return primlet_type_bits(static_cast<primlet_type>(type)); }

/// The elements and the bytes in a block, or 0 for a type without blocks.
inline int block_elements(data_type type) { return primlet_block_elements(static_cast<primlet_type>(type)); }
inline int block_bytes(data_type type) { return primlet_block_bytes(static_cast<primlet_type>(type)); }

inline std::string_view name_of(data_type type) {
    const char* name = primlet_type_name(static_cast<primlet_type>(type));
    return name != nullptr ? name : "undefined";
}

/// The data type of a C++ element. Specialise it for your own 16-bit or 8-bit floats.
template <class T>
inline constexpr data_type type_of = [] {
    if constexpr (std::same_as<T, float>)
        return f32;
    else if constexpr (std::same_as<T, double>)
        return f64;
    else if constexpr (std::same_as<T, bool>)
        return boolean;
    else if constexpr (std::signed_integral<T>)
        return sizeof(T) == 1 ? s8 : sizeof(T) == 2 ? s16 : sizeof(T) == 4 ? s32 : s64;
    else if constexpr (std::unsigned_integral<T>)
        return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
    else
        return data_type::undefined;
}();

template <class T>
concept element = type_of<std::remove_cv_t<T>> != data_type::undefined;

/// A dimension that is known only at execute.
inline constexpr std::int64_t dynamic = PRIMLET_DYNAMIC;

/// Up to eight sizes, strides or axes. Made from integers of any type, or from a range of them.
class dims {
public:
    using value_type = std::int64_t;

    dims() = default;

    template <std::integral... Values>
        requires(sizeof...(Values) <= PRIMLET_MAX_RANK)
    dims(Values... values) : values_{static_cast<std::int64_t>(values)...}, size_(sizeof...(Values)) {}

    template <std::ranges::input_range Range>
        requires std::integral<std::ranges::range_value_t<Range>>
    dims(const Range& values) {
        for (const auto value : values)
            push_back(static_cast<std::int64_t>(value));
    }

    void push_back(std::int64_t value) {
        if (size_ == values_.size())
            throw error(status::invalid_argument, "a tensor has at most 8 dimensions");
        values_[size_++] = value;
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }
    [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
    [[nodiscard]] const std::int64_t* end() const { return values_.data() + size_; }
    std::int64_t operator[](std::size_t axis) const { return values_[axis]; }
    std::int64_t& operator[](std::size_t axis) { return values_[axis]; }
    bool operator==(const dims&) const = default;

private:
    std::array<std::int64_t, PRIMLET_MAX_RANK> values_{};
    std::size_t size_ = 0;
};

/// A type and a shape. Default-constructed, it stands for an absent tensor.
class tensor_desc {
public:
    tensor_desc() = default;
    tensor_desc(const primlet_tensor_desc& raw) : raw_(raw) {}

    /// An output whose shape is inferred.
    tensor_desc(data_type type) : raw_{static_cast<primlet_type>(type), PRIMLET_INFERRED_RANK, {}} {}

    tensor_desc(data_type type, const dims& shape)
        : raw_{static_cast<primlet_type>(type), static_cast<std::int32_t>(shape.size()), {}} {
        std::ranges::copy(shape, raw_.dims);
    }

    [[nodiscard]] data_type type() const { return static_cast<data_type>(raw_.type); }
    [[nodiscard]] dims shape() const { return std::ranges::subrange(raw_.dims, raw_.dims + std::max(raw_.rank, 0)); }
    [[nodiscard]] const primlet_tensor_desc& raw() const { return raw_; }
    explicit operator bool() const { return raw_.type != PRIMLET_UNDEFINED; }

    bool operator==(const tensor_desc& other) const {
        return raw_.type == other.raw_.type && raw_.rank == other.raw_.rank && shape() == other.shape();
    }

private:
    primlet_tensor_desc raw_{};
};

/// A read-only tensor that someone else owns. Default-constructed, it stands for an absent argument.
class const_view {
public:
    const_view() = default;

    /// Dense and row-major.
    const_view(const void* data, const tensor_desc& desc) { check(primlet_view_init(&raw_, data, &desc.raw())); }

    const_view(const void* data, const tensor_desc& desc, const dims& strides)
        : raw_{const_cast<void*>(data), desc.raw(), {}} {
        if (static_cast<std::int32_t>(strides.size()) != desc.raw().rank)
            throw error(status::invalid_argument, "view: got " + std::to_string(strides.size()) +
                                                      " strides, expected one for each of " +
                                                      std::to_string(desc.raw().rank) + " dimensions");
        std::ranges::copy(strides, raw_.strides);
    }

    [[nodiscard]] const void* data() const { return raw_.data; }
    [[nodiscard]] tensor_desc desc() const { return raw_.desc; }
    [[nodiscard]] data_type type() const { return desc().type(); }
    [[nodiscard]] dims shape() const { return desc().shape(); }
    [[nodiscard]] dims strides() const { return std::ranges::subrange(raw_.strides, raw_.strides + raw_.desc.rank); }
    [[nodiscard]] const primlet_view& raw() const { return raw_; }
    explicit operator bool() const { return raw_.desc.type != PRIMLET_UNDEFINED; }

private:
    primlet_view raw_{};
};

/// A writable tensor that someone else owns.
class mutable_view : public const_view {
public:
    mutable_view() = default;
    mutable_view(void* data, const tensor_desc& desc) : const_view(data, desc) {}
    mutable_view(void* data, const tensor_desc& desc, const dims& strides) : const_view(data, desc, strides) {}

    [[nodiscard]] void* data() const { return raw().data; }
};

namespace detail {

template <class T>
using view_for = std::conditional_t<std::is_const_v<T>, const_view, mutable_view>;

template <class Range>
concept element_range = std::ranges::contiguous_range<Range> && std::ranges::borrowed_range<Range> &&
                        element<std::ranges::range_value_t<Range>> && !std::is_array_v<std::remove_reference_t<Range>>;

/// A container knows its size, so a view that would leave it is caught here.
template <class View>
View within(std::size_t size, const View& tensor) {
    const primlet_view& raw = tensor.raw();
    double lowest = 0;
    double highest = 0;
    for (int axis = 0; axis < raw.desc.rank; ++axis) {
        if (raw.desc.dims[axis] <= 0)
            return tensor;
        const double reach = static_cast<double>(raw.desc.dims[axis] - 1) * static_cast<double>(raw.strides[axis]);
        (reach < 0 ? lowest : highest) += reach;
    }
    if (lowest < 0 || highest >= static_cast<double>(size))
        throw error(status::invalid_argument,
                    "view: the shape and strides reach outside the container's " + std::to_string(size) + " elements");
    return tensor;
}

} // namespace detail

/// Views typed memory, dense and row-major unless strides are given. The view is writable if the elements are.
template <element T>
detail::view_for<T> view(T* data, const dims& shape) {
    return {data, {type_of<std::remove_cv_t<T>>, shape}};
}

template <element T>
detail::view_for<T> view(T* data, const dims& shape, const dims& strides) {
    return {data, {type_of<std::remove_cv_t<T>>, shape}, strides};
}

template <detail::element_range Range>
auto view(Range&& elements, const dims& shape) {
    return detail::within(std::ranges::size(elements), view(std::ranges::data(elements), shape));
}

template <detail::element_range Range>
auto view(Range&& elements, const dims& shape, const dims& strides) {
    return detail::within(std::ranges::size(elements), view(std::ranges::data(elements), shape, strides));
}

/// Views memory as a type that C++ lacks, such as bf16.
template <class T>
detail::view_for<T> view(T* data, data_type type, const dims& shape) {
    return {data, {type, shape}};
}

template <class T>
detail::view_for<T> view(T* data, data_type type, const dims& shape, const dims& strides) {
    return {data, {type, shape}, strides};
}

} // namespace primlet
