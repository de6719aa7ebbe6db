// What the tests share.
#pragma once

#include "oracle/estimate.hpp"
#include "oracle/tensor.hpp"

#include <primlet/primlet.hpp>

#include <doctest/doctest.h>

#include <filesystem>
#include <functional>
#include <limits>
#include <vector>

namespace primlet::test {

using oracle::host_tensor;
using oracle::layout;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

inline constexpr std::array float_types{f32, bf16, f16, f64};
inline constexpr std::array f32_types{f32, bf16, f16}; ///< Those that are computed in f32.

/// The engine that the command line chose.
extern std::string tested_engine_name;
const engine& tested_engine();
stream& default_stream();

/// False for most of a sweep's cases under --quick, which is for sanitizers and emulators.
bool runs_next_case();

/// A number below `count` that follows no pattern, but is the same in each run.
std::size_t next_turn(std::size_t count);

/// One of the choices, so that a sweep covers them without multiplying by them.
template <class Choices>
decltype(auto) in_turn(Choices&& choices) {
    using choice = std::conditional_t<std::is_lvalue_reference_v<Choices>, decltype(choices[0]),
                                      std::decay_t<decltype(choices[0])>>;
    return static_cast<choice>(choices[next_turn(choices.size())]);
}

/// Its tasks run one after another, last first.
stream reversed_stream(int threads);

/// Serial, oneTBB, and callers' pools that are narrower than the task count or run tasks in reverse. On a
/// GPU, two streams of its own.
std::vector<stream>& varied_streams();

/// Lies against an unreadable page, by turns at its end and at its start. Pages that are not touched cost nothing.
host_tensor guarded(const layout& arrangement);

/// Guarded and filled.
host_tensor poisoned(const layout& arrangement);
host_tensor uniform(const layout& arrangement, std::uint64_t seed, double low = -1, double high = 1);

/// Random f32, with 2^32 elements from one place along `axis` to the next.
host_tensor far_apart(const dims& shape, std::size_t axis);

/// A call that moves this much writes its output past the caches.
std::int64_t beyond_cache_bytes();

/// Row-major, transposed, rotated axes, gaps between rows, gaps between elements, and reversed axes. An input may
/// also repeat along an axis, with stride 0.
std::vector<layout> every_layout(data_type type, const dims& shape, bool is_input);

inline float* floats(const host_tensor& tensor) { return static_cast<float*>(tensor.view().data()); }
void set_element(const host_tensor& tensor, std::int64_t offset, double value);

/// The type, shape and strides.
std::string summary(const const_view& tensor);

/// Creates a primitive on the stream's engine and executes it. Half of the time it gets scratch of exactly its
/// bound, poisoned.
template <class Primitive>
void run(stream& on, const typename Primitive::desc& desc, typename Primitive::args args) {
    const Primitive primitive{on.engine(), desc};
    const host_tensor scratch = guarded({u8, {primitive.descriptor().scratch_size(on.threads())}});
    if (next_turn(2) == 0) {
        if (scratch.size_bytes() < 4 << 20)
            scratch.poison();
        args.scratch = scratch.view();
    }
    primitive.execute(on, args);
}

/// Checks that `action` fails with this status, and with a message that holds each of `words`.
void check_refused(const std::function<void()>& action, std::initializer_list<std::string_view> words,
                   status expected = status::invalid_argument);

/// Checks that the oracle found nothing.
void check_matches(const oracle::mismatch& found);

/// Checks that every byte of a once poisoned tensor's span that is not an element is still poisoned.
void check_gaps_untouched(const host_tensor& output);

/// Sets an environment variable for a scope.
class scoped_variable {
public:
    scoped_variable(const char* name, const char* value);
    scoped_variable(const scoped_variable&) = delete;
    scoped_variable& operator=(const scoped_variable&) = delete;
    ~scoped_variable();

private:
    const char* name_;
    std::optional<std::string> previous_;
};

class temporary_folder {
public:
    temporary_folder();
    temporary_folder(const temporary_folder&) = delete;
    temporary_folder& operator=(const temporary_folder&) = delete;
    ~temporary_folder();

    [[nodiscard]] std::string path(const std::string& name = "") const { return root_ / name; }

    /// Makes any folders in `name`.
    void write(const std::string& name, const std::string& content) const;

private:
    std::filesystem::path root_;
};

} // namespace primlet::test
