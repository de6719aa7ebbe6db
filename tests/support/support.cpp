#include "support/support.hpp"

#include "oracle/formats.hpp"

#include <atomic>
#include <cstring>
#include <fstream>
#include <numeric>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

namespace primlet::test {
namespace {

oracle::storage between_guard_pages(std::size_t bytes) {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    static std::atomic<unsigned> turn{0};
    const std::size_t inner = (bytes + page - 1) / page * page;
    void* const mapping =
        mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        throw std::bad_alloc();
    std::byte* const first = static_cast<std::byte*>(mapping) + page;
    if (inner > 0 && mprotect(first, inner, PROT_READ | PROT_WRITE) != 0)
        throw std::bad_alloc();
    // Not strictly by turns, or a test with an even number of tensors would always give each the same side.
    const bool at_end = oracle::random_bits{++turn}.below(4) != 0;
    return {at_end ? first + inner - bytes : first, [=](std::byte*) { munmap(mapping, inner + 2 * page); }};
}

stream two_thread_pool(int tasks) {
    return stream{tested_engine(), {.threads = tasks, .parallel_for = [](int count, task run) {
                                        std::atomic<int> next{0};
                                        const auto work = [&] {
                                            for (int index = next++; index < count; index = next++)
                                                run(index);
                                        };
                                        const std::jthread helper{work};
                                        work();
                                    }}};
}

} // namespace

std::string tested_engine_name = "cpu";

const engine& tested_engine() {
    static const engine chosen{tested_engine_name};
    return chosen;
}

stream& default_stream() {
    static stream on{tested_engine()};
    return on;
}

std::size_t next_turn(std::size_t count) {
    static oracle::random_bits random{3};
    return random.next() % count;
}

stream reversed_stream(int threads) {
    return stream{tested_engine(), {.threads = threads, .parallel_for = [](int count, task run) {
                                        for (int index = count - 1; index >= 0; --index)
                                            run(index);
                                    }}};
}

std::vector<stream>& varied_streams() {
    static std::vector<stream> streams = [] {
        std::vector<stream> all;
        all.emplace_back(tested_engine(), stream_options{.threads = 1});
        all.emplace_back(tested_engine(), stream_options{.threads = 2});
        if (tested_engine_name != "cpu")
            return all;
        all.push_back(reversed_stream(3));
        all.push_back(two_thread_pool(7));
        all.push_back(reversed_stream(40));
        return all;
    }();
    return streams;
}

host_tensor guarded(const layout& arrangement) { return host_tensor{arrangement, between_guard_pages}; }

host_tensor poisoned(const layout& arrangement) {
    host_tensor tensor = guarded(arrangement);
    tensor.poison();
    return tensor;
}

host_tensor uniform(const layout& arrangement, std::uint64_t seed, double low, double high) {
    host_tensor tensor = guarded(arrangement);
    tensor.fill_uniform(seed, low, high);
    return tensor;
}

host_tensor far_apart(const dims& shape, std::size_t axis) {
    dims strides = oracle::dense_strides(shape);
    strides[axis] = std::int64_t{1} << 32;
    host_tensor tensor = guarded({f32, shape, strides});
    oracle::random_bits random{axis};
    oracle::walker place{tensor.view(), shape};
    for (std::int64_t left = oracle::element_count(shape); left > 0; --left, place.advance())
        set_element(tensor, place.offset(), random.unit());
    return tensor;
}

std::int64_t beyond_cache_bytes() {
    const engine cpu;
    const std::int64_t l3 = cpu.query(property::l3_bytes) * cpu.query(property::l3_groups);
    const std::int64_t share = std::int64_t{std::max(default_stream().threads(), 8)} << 22;
    return std::clamp<std::int64_t>(l3, 1 << 20, share) / 8 * 9;
}

std::vector<layout> every_layout(data_type type, const dims& shape, bool is_input) {
    const std::size_t last = shape.size() - 1;
    const dims dense = oracle::dense_strides(shape);
    const auto changed = [](dims values, std::size_t axis, std::int64_t value) {
        values[axis] = value;
        return values;
    };
    dims spread = dense;
    for (std::size_t axis = 0; axis <= last; ++axis)
        spread[axis] *= 2;

    std::vector<layout> all{{type, shape, dense}, {type, shape, spread}, {type, shape, changed(dense, last, -1)}};
    if (is_input)
        all.emplace_back(type, shape, changed(dense, last, 0));
    if (last == 0)
        return all;

    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[last], order[last - 1]);
    all.emplace_back(type, shape, oracle::dense_strides(shape, order));
    std::ranges::rotate(order, order.begin() + 1);
    if (last > 1)
        all.emplace_back(type, shape, oracle::dense_strides(shape, order));
    all.emplace_back(type, shape, oracle::dense_strides(changed(shape, last, shape[last] + 3)));
    all.emplace_back(type, shape, changed(dense, last - 1, -dense[last - 1]));
    if (is_input)
        all.emplace_back(type, shape, changed(dense, last - 1, 0));
    return all;
}

void set_element(const host_tensor& tensor, std::int64_t offset, double value) {
    oracle::encode(tensor.desc().type(), value,
                   static_cast<std::byte*>(tensor.view().data()) + offset * tensor.arrangement().element_bytes());
}

std::string summary(const const_view& tensor) {
    return std::string(name_of(tensor.type())) + " " + oracle::to_text(tensor.shape()) + " by " +
           oracle::to_text(tensor.strides());
}

void check_refused(const std::function<void()>& action, std::initializer_list<std::string_view> words,
                   status expected) {
    try {
        action();
        FAIL_CHECK("the call was accepted, expected a refusal with '" << std::string(*words.begin()) << "'");
    } catch (const error& refusal) {
        const std::string message = refusal.what();
        CAPTURE(message);
        CHECK(refusal.status() == expected);
        for (const std::string_view word : words)
            CHECK_MESSAGE(message.find(word) != std::string::npos, "it lacks '" << std::string(word) << "'");
    }
}

void check_matches(const oracle::mismatch& found) { CHECK(found.value_or("") == ""); }

void check_gaps_untouched(const host_tensor& output) {
    const host_tensor gaps = output.clone();
    const layout& arrangement = gaps.arrangement();
    const int bytes = arrangement.element_bytes();
    auto* const origin = static_cast<std::byte*>(gaps.view().data());
    oracle::walker place{gaps.view(), arrangement.shape};
    for (std::int64_t left = oracle::element_count(arrangement.shape); left > 0; --left, place.advance())
        std::memset(origin + place.offset() * bytes, 0xFF, bytes);
    CHECK(std::all_of(gaps.begin(), gaps.begin() + gaps.size_bytes(),
                      [](std::byte each) { return each == std::byte{0xFF}; }));
}

scoped_variable::scoped_variable(const char* name, const char* value) : name_(name) {
    if (const char* previous = std::getenv(name))
        previous_ = previous;
    setenv(name, value, 1);
}

scoped_variable::~scoped_variable() { previous_ ? setenv(name_, previous_->c_str(), 1) : unsetenv(name_); }

temporary_folder::temporary_folder() {
    std::string pattern = std::filesystem::temp_directory_path() / "primlet-test-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    root_ = pattern;
}

temporary_folder::~temporary_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
}

void temporary_folder::write(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream{root_ / name, std::ios::binary} << content;
}

} // namespace primlet::test
