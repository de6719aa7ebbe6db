#include "program.hpp"

#include "arrays.hpp"
#include "gil.hpp"
#include "lease.hpp"
#include "names.hpp"
#include "packed.hpp"
#include "streams.hpp"
#include "torch_fields.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <cstring>

namespace primlet::python {
namespace {

constexpr std::int64_t cache_line = 64;

primlet_view view_of(const program::operand& operand, std::byte* buffer, const std::int64_t* sizes) {
    const std::int64_t* const layout = sizes + operand.layout_at;
    primlet_view view{buffer + layout[0], {operand.type, operand.rank, {}}, {}};
    std::copy_n(layout + 1, operand.rank, view.desc.dims);
    std::copy_n(layout + 1 + operand.rank, operand.rank, view.strides);
    return view;
}

using operand_fields = std::tuple<std::string, std::size_t, nb::handle, int, std::size_t>;
using pack_fields = std::pair<std::string, std::size_t>;
using step_fields = std::tuple<nb::object, std::vector<operand_fields>, std::vector<pack_fields>>;

program::step step_from(const step_fields& fields) {
    const auto& [owner, operands, packs] = fields;
    program::step step{owner, nb::cast<const primitive*>(owner), {}, {}};
    for (const auto& [name, buffer, dtype, rank, layout_at] : operands)
        step.operands.push_back({slot_named(name), buffer, type_from(dtype), rank, layout_at});
    for (const auto& [name, place] : packs)
        step.packs.emplace_back(slot_named(name), place);
    return step;
}

} // namespace

program::program(std::vector<given_tensor> tensors, std::vector<room> rooms, std::vector<step> steps)
    : tensors_(std::move(tensors)), rooms_(std::move(rooms)), steps_(std::move(steps)) {}

std::vector<double> program::run(const std::vector<std::int64_t>& sizes, const nb::list& tensors,
                                 const nb::tuple& packs, bool timed) const {
    std::vector<std::byte*> buffers;
    buffers.reserve(tensors_.size() + rooms_.size());
    std::list<std::vector<std::byte>> aligned_copies;
    for (const auto [alignment, bytes_at] : tensors_) {
        void* data = torch::address_of(tensors[buffers.size()]);
        // A file that is mapped as it lies may leave its tensors at any address.
        if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0 && sizes[bytes_at] > 0)
            data = std::memcpy(aligned_copies.emplace_back(sizes[bytes_at]).data(), data, sizes[bytes_at]);
        buffers.push_back(static_cast<std::byte*>(data));
    }

    std::vector<std::int64_t> starts;
    std::int64_t total = 0;
    for (const room& tenants : rooms_) {
        starts.push_back(total);
        std::int64_t largest = 0;
        for (const std::size_t bytes_at : tenants)
            largest = std::max(largest, sizes[bytes_at]);
        total += (largest + cache_line - 1) / cache_line * cache_line;
    }
    const lease space{static_cast<std::size_t>(total)};
    for (const std::int64_t start : starts)
        buffers.push_back(space.data() + start);

    std::vector<const primlet_packed_weights*> weights;
    weights.reserve(packs.size());
    for (const nb::handle pack : packs)
        weights.push_back(nb::cast<const packed_weights&>(pack).raw());

    using clock = std::chrono::steady_clock;
    std::vector<double> seconds;
    std::vector<primlet_view> views;
    std::vector<primlet_arg> args;
    borrowed_stream on{true};
    const gil_release others_may_run;
    for (const step& each : steps_) {
        const clock::time_point start = timed ? clock::now() : clock::time_point{};
        views.resize(each.operands.size());
        args.clear();
        for (const operand& argument : each.operands) {
            views[args.size()] = view_of(argument, buffers[argument.buffer], sizes.data());
            args.push_back({argument.slot, &views[args.size()], nullptr});
        }
        for (const auto& [slot, place] : each.packs)
            args.push_back({slot, nullptr, weights[place]});
        check(primlet_execute(each.what->raw(), (*on).raw(), args.data(), args.size()));
        if (timed)
            seconds.push_back(std::chrono::duration<double>(clock::now() - start).count());
    }
    return seconds;
}

void bind_program(nb::module_& module) {
    nb::class_<program>{module, "Program"}
        .def("__init__",
             [](program* self, const std::vector<std::pair<std::size_t, std::size_t>>& tensors,
                std::vector<program::room> rooms, const std::vector<step_fields>& steps) {
                 std::vector<program::given_tensor> given;
                 given.reserve(tensors.size());
                 for (const auto& [alignment, bytes_at] : tensors)
                     given.push_back({alignment, bytes_at});
                 std::vector<program::step> parsed;
                 std::ranges::transform(steps, std::back_inserter(parsed), step_from);
                 new (self) program{std::move(given), std::move(rooms), std::move(parsed)};
             })
        .def("run", &program::run);
}

} // namespace primlet::python
