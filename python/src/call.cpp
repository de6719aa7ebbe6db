#include "call.hpp"

#include "gil.hpp"
#include "names.hpp"
#include "streams.hpp"
#include "torch.hpp"

#include <algorithm>

namespace primlet::python {
namespace {

/// Elsewhere a Python number keeps the type that NumPy gives it.
bool takes_reals(primlet_slot slot) {
    return slot != PRIMLET_ARG_MASK && slot != PRIMLET_ARG_INDICES && slot != PRIMLET_ARG_POSITIONS &&
           (slot < PRIMLET_ARG_ZERO_POINTS || slot >= PRIMLET_ARG_OFFSETS);
}

/// Numbers and lists lie on no device, so they go where the call runs.
bool is_literal(nb::handle given) { return PyLong_Check(given.ptr()) || is_sequence(given); }

bool takes_images(primlet_op op) { return op >= PRIMLET_OP_CONVOLUTION && op <= PRIMLET_OP_GROUP_NORM; }

/// The part of `memory` from its first aligned address on, since NumPy cannot be asked for an alignment.
array aligned_for_pack(nb::handle memory, std::size_t needed) {
    array result = borrow(memory, "memory", access::write);
    primlet_view& bytes = result.view;
    if (bytes.desc.type != PRIMLET_U8)
        wrong_type("memory is ", primlet_type_name(bytes.desc.type), ", expected uint8");
    if (bytes.desc.rank != 1 || static_cast<std::size_t>(bytes.desc.dims[0]) < needed || bytes.strides[0] != 1)
        wrong_value("memory has shape ", shown(shape_of(bytes.desc)), ", expected at least ", needed,
                    " bytes in one dimension, without gaps");
    const std::uintptr_t gap = -reinterpret_cast<std::uintptr_t>(bytes.data) % PRIMLET_PACKED_ALIGNMENT;
    bytes.data = static_cast<std::byte*>(bytes.data) + gap;
    bytes.desc.dims[0] -= static_cast<std::int64_t>(gap);
    return result;
}

} // namespace

call::call(const nb::dict& inputs) {
    arguments_.reserve(6);
    for (const auto [key, given] : inputs) {
        if (given.is_none())
            continue;
        const std::string_view name = string_from(key, "a tensor's name");
        const primlet_slot slot = slot_named(name);
        const bool is_weights = name.ends_with("weights") || (slot == PRIMLET_ARG_GATE && inputs.contains("weights"));
        if (is_weights && nb::isinstance<packed_weights>(given)) {
            packs_.emplace_back(slot, nb::cast<const packed_weights*>(given));
        } else if ((PyFloat_CheckExact(given.ptr()) || PyLong_CheckExact(given.ptr()) ||
                    (slot == PRIMLET_ARG_SCALE && PyFloat_Check(given.ptr()))) &&
                   takes_reals(slot)) {
            arguments_.push_back({slot, name, {}, false, true});
            arguments_.back().tensor.object = nb::borrow(given);
        } else {
            array tensor = borrow(given, name, access::read);
            if (model().engine != "cpu" && is_literal(given))
                tensor = torch::copy_beside(model(), tensor);
            arguments_.push_back({slot, name, std::move(tensor)});
        }
    }
    for (argument& each : arguments_)
        if (each.is_number)
            each.tensor = scalar_beside(model(), real_from(each.tensor.object, each.name));
}

call::argument* call::find(primlet_slot slot) {
    const auto found = std::ranges::find(arguments_, slot, &argument::slot);
    return found != arguments_.end() ? &*found : nullptr;
}

std::vector<primlet_operand> call::array_operands() const {
    std::vector<primlet_operand> operands;
    operands.reserve(arguments_.size() + 1);
    for (const argument& each : arguments_)
        if (!each.is_output)
            operands.push_back({each.slot, each.tensor.view.desc});
    return operands;
}

std::vector<primlet_operand> call::input_operands() const {
    std::vector<primlet_operand> operands = array_operands();
    for (const auto& [slot, pack] : packs_)
        operands.push_back({slot, *primlet_packed_weights_desc(pack->raw())});
    return operands;
}

std::vector<primlet_operand> call::described_inputs(std::vector<primlet_option>& options) const {
    std::vector<primlet_operand> operands = array_operands();
    for (const auto& [slot, pack] : packs_)
        pack->describe_as(slot, operands, options);
    return operands;
}

const array& call::model() const {
    static const array numpy_on_cpu;
    const auto first = std::ranges::find(arguments_, false, &argument::is_number);
    return first != arguments_.end() ? first->tensor : numpy_on_cpu;
}

array& call::add_output(std::string_view name, nb::handle given, const primlet_tensor_desc& desc, bool channels_last) {
    const primlet_slot slot = slot_named(name);
    if (given.is_none() && std::count(desc.dims, desc.dims + desc.rank, PRIMLET_DYNAMIC) != 0)
        wrong_value(name, " is None, expected an array, since the inputs do not settle its shape");
    array tensor = !given.is_none() ? borrow(given, name, access::write)
                   : channels_last  ? allocate_channels_last_like(model(), desc)
                                    : allocate_like(model(), desc, slot == PRIMLET_ARG_AMAX);
    arguments_.push_back({slot, name, std::move(tensor), true});
    return arguments_.back().tensor;
}

void call::add_outputs(const primitive& what, const nb::dict& outputs, std::span<const primlet_operand> inputs) {
    const argument* const image = takes_images(what.op()) ? find(PRIMLET_ARG_SRC) : nullptr;
    const bool channels_last = image != nullptr && is_channels_last(image->tensor.view);
    for (const auto [key, given] : outputs) {
        const std::string_view name = string_from(key, "a tensor's name");
        add_output(name, given, given.is_none() ? what.tensor(slot_named(name), inputs) : primlet_tensor_desc{},
                   channels_last);
    }
}

template <class Action>
void call::run(const primitive& what, stream* chosen, bool needs_scratch, Action action) {
    const std::string_view engine_name = primlet_engine_name(what.where().raw());
    std::vector<primlet_arg> args;
    args.reserve(arguments_.size() + 2);
    for (const argument& each : arguments_) {
        if (each.tensor.engine != engine_name)
            wrong_value(each.name, " is on ", each.tensor.engine, ", expected ", engine_name);
        args.push_back({each.slot, &each.tensor.view, nullptr});
    }
    for (const auto& [slot, pack] : packs_)
        args.push_back({slot, nullptr, pack->raw()});
    const auto run_on = [&](stream& on) {
        const gil_release others_may_run;
        check(action(on.raw(), args));
    };
    if (engine_name == "cpu") {
        const auto is_torch = [](const argument& each) { return each.tensor.is_torch; };
        return chosen != nullptr ? run_on(*chosen)
                                 : run_on(*borrowed_stream{std::ranges::any_of(arguments_, is_torch)});
    }

    if (!model().is_torch)
        wrong_value("the call has no tensor, expected its inputs on ", engine_name);
    const int device = model().device;
    if (chosen != nullptr) {
        void* const current = torch::current_stream(device);
        torch::order_streams(device, current, chosen->native());
        run_on(*chosen);
        return torch::order_streams(device, chosen->native(), current);
    }
    // PyTorch's allocator lends the scratch: it keeps stream order, and works while a graph is being captured.
    array scratch;
    if (const std::size_t bytes = needs_scratch ? what.scratch_size(1, input_operands()) : 0; bytes > 0) {
        scratch = allocate_like(model(), {PRIMLET_U8, 1, {static_cast<std::int64_t>(bytes)}});
        args.push_back({PRIMLET_ARG_SCRATCH, &scratch.view, nullptr});
    }
    adopted_stream& adopted = adopt_current_stream(what.where(), device);
    const gil_release others_may_run;
    const std::scoped_lock held{adopted.turn};
    check(action(adopted.on.raw(), args));
}

void call::execute(const primitive& what, stream* chosen) {
    run(what, chosen, true, [&](primlet_stream* on, std::span<const primlet_arg> args) {
        return primlet_execute(what.raw(), on, args.data(), args.size());
    });
    for (const argument& each : arguments_)
        if (each.is_output)
            finish_writing(each.tensor);
}

packed_weights call::pack_weights(const primitive& what, stream* chosen, nb::handle memory) {
    const auto weights = std::ranges::min_element(arguments_, {}, &argument::slot);
    const primlet_slot slot = weights != arguments_.end() ? weights->slot : PRIMLET_ARG_WEIGHTS;
    nb::object owner;
    if (!memory.is_none()) {
        array bytes = aligned_for_pack(memory, what.packed_size(array_operands()));
        owner = nb::make_tuple(bytes.storage, bytes.lease.is_valid() ? bytes.lease : nb::none());
        arguments_.push_back({PRIMLET_ARG_PACKED, "memory", std::move(bytes), true});
    }
    std::shared_ptr<primlet_packed_weights> handle;
    run(what, chosen, false, [&](primlet_stream* on, std::span<const primlet_arg> args) {
        primlet_packed_weights* packed = nullptr;
        const primlet_status status = primlet_pack_weights(what.raw(), on, args.data(), args.size(), &packed);
        handle = {packed, primlet_packed_weights_destroy};
        return status;
    });
    if (!memory.is_none())
        finish_writing(arguments_.back().tensor);
    return {primlet::packed_weights{handle}, what.where(), what.op(), what.options(), slot, owner};
}

nb::object call::results() const {
    const std::ptrdiff_t count = std::ranges::count(arguments_, true, &argument::is_output);
    if (count == 1)
        return arguments_.back().tensor.object;
    nb::object outputs = checked(PyTuple_New(count));
    for (std::ptrdiff_t place = 0; const argument& each : std::span{arguments_}.last(count))
        PyTuple_SetItem(outputs.ptr(), place++, each.tensor.object.inc_ref().ptr());
    return outputs;
}

} // namespace primlet::python
