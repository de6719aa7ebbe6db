#include "support/staging.hpp"

#include "gpu/vendor.hpp"
#include "support/support.hpp"

#include <cstring>

// The linker's --wrap fixes these names.
extern "C" {
decltype(primlet_execute) __real_primlet_execute, __wrap_primlet_execute;
decltype(primlet_pack_weights) __real_primlet_pack_weights, __wrap_primlet_pack_weights;
}

namespace primlet::test {
namespace {

thread_local bool stages = true;

struct byte_range {
    std::byte* begin;
    std::byte* end;
};

/// The whole span, or each element where the span is mostly pages that nothing has touched.
std::vector<byte_range> ranges_of(const primlet_view& raw, bool whole) {
    const tensor_desc desc{raw.desc};
    const layout arrangement{desc.type(), desc.shape(), std::span(raw.strides, raw.desc.rank)};
    auto* const origin = static_cast<std::byte*>(raw.data);
    const auto span = static_cast<std::int64_t>(arrangement.span_bytes());
    const std::int64_t count = oracle::element_count(arrangement.shape);
    if (whole || span < 1 << 30 || count > 1000)
        return {{origin - arrangement.origin_bytes(), origin - arrangement.origin_bytes() + span}};
    std::vector<byte_range> elements;
    for (oracle::walker place{{origin, desc, arrangement.strides}, desc.shape()}; std::ssize(elements) < count;
         place.advance())
        elements.push_back({origin + place.offset() * arrangement.element_bytes(),
                            origin + (place.offset() + 1) * arrangement.element_bytes()});
    return elements;
}

class staged_call {
public:
    staged_call(primlet_stream* on, std::span<const primlet_arg> given)
        : stream_(on), args_(given.begin(), given.end()), views_(given.size()) {
        vendor::select(tested_engine());
        std::vector<std::pair<byte_range, std::size_t>> spans;
        for (std::size_t index = 0; index < given.size(); ++index)
            if (const primlet_view* tensor = given[index].view;
                tensor != nullptr && !vendor::is_gpu_memory(tensor->data))
                if (const byte_range span = ranges_of(*tensor, true).front(); span.begin != span.end)
                    spans.emplace_back(span, index);
        std::ranges::sort(spans, {}, [](const auto& each) { return each.first.begin; });

        // Tensors that overlap share an allocation.
        for (std::size_t first = 0, last = 0; first < spans.size(); first = last) {
            byte_range all = spans[first].first;
            for (; last < spans.size() && spans[last].first.begin < all.end; ++last)
                all.end = std::max(all.end, spans[last].first.end);
            const auto lead = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(all.begin) % 256);
            const memory& copy = copies_.emplace_back(tested_engine(), tensor_desc{u8, {lead + (all.end - all.begin)}});
            for (std::size_t next = first; next < last; ++next)
                upload(spans[next].second, all.begin, static_cast<std::byte*>(copy.data()) + lead);
        }
    }

    [[nodiscard]] const primlet_arg* args() const { return args_.data(); }

    /// Writes only what has changed, since an input may be in read-only memory. It returns what the stream's wait does,
    /// which may be a report of a value out of range.
    [[nodiscard]] primlet_status download() const {
        std::vector<std::vector<std::byte>> results;
        for (const auto& [host, device] : moved_)
            vendor::copy(results.emplace_back(host.end - host.begin).data(), device, host.end - host.begin,
                         primlet_stream_native(stream_));
        const primlet_status waited = primlet_stream_wait(stream_);
        for (std::size_t index = 0; index < results.size(); ++index)
            if (std::byte* const host = moved_[index].first.begin;
                std::memcmp(results[index].data(), host, results[index].size()) != 0)
                std::memcpy(host, results[index].data(), results[index].size());
        return waited;
    }

private:
    void upload(std::size_t index, const std::byte* host_base, std::byte* device_base) {
        primlet_view& tensor = views_[index] = *args_[index].view;
        for (const byte_range& part : ranges_of(tensor, false)) {
            std::byte* const device = moved_.emplace_back(part, device_base + (part.begin - host_base)).second;
            vendor::copy(device, part.begin, part.end - part.begin, primlet_stream_native(stream_));
        }
        tensor.data = device_base + (static_cast<std::byte*>(tensor.data) - host_base);
        args_[index].view = &tensor;
    }

    primlet_stream* stream_;
    std::vector<primlet_arg> args_;
    std::vector<primlet_view> views_;
    std::vector<memory> copies_;
    std::vector<std::pair<byte_range, std::byte*>> moved_;
};

template <class Call>
primlet_status staged(primlet_stream* on, const primlet_arg* args, std::size_t count, Call call) {
    if (!stages || primlet_stream_native(on) == nullptr || !is_real_gpu())
        return call(args);
    const staged_call copies{on, {args, count}};
    const primlet_status result = call(copies.args());
    const primlet_status waited = copies.download();
    return result != PRIMLET_SUCCESS ? result : waited;
}

} // namespace

bool is_real_gpu() { return tested_engine().name() != "cpu" && tested_engine().model() != "emulator"; }

without_staging::without_staging() { stages = false; }
without_staging::~without_staging() { stages = true; }

} // namespace primlet::test

primlet_status __wrap_primlet_execute(const primlet_primitive* primitive, primlet_stream* stream,
                                      const primlet_arg* args, size_t arg_count) {
    return primlet::test::staged(stream, args, arg_count, [&](const primlet_arg* reachable) {
        return __real_primlet_execute(primitive, stream, reachable, arg_count);
    });
}

primlet_status __wrap_primlet_pack_weights(const primlet_primitive* primitive, primlet_stream* stream,
                                           const primlet_arg* args, size_t arg_count, primlet_packed_weights** packed) {
    return primlet::test::staged(stream, args, arg_count, [&](const primlet_arg* reachable) {
        return __real_primlet_pack_weights(primitive, stream, reachable, arg_count, packed);
    });
}
