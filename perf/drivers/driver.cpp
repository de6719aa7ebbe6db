#include "drivers/driver.hpp"

#include "gpu/contender.hpp"
#include "oracle/blocks.hpp"

namespace primlet::perf {
namespace {

/// In the order of names::operations.
const std::vector<driver>& driver_of_each_operation() {
#define PRIMLET_ENTRY(constant, name, family) name##_driver(),
    static const std::vector<driver> all{PRIMLET_FOR_EACH_OP(PRIMLET_ENTRY)};
#undef PRIMLET_ENTRY
    return all;
}

} // namespace

const std::vector<driver>& drivers() {
    static const std::vector<driver> all = [] {
        std::vector<driver> distinct;
        for (const driver& each : driver_of_each_operation())
            if (std::ranges::count(distinct, each.name, &driver::name) == 0)
                distinct.push_back(each);
        return distinct;
    }();
    return all;
}

std::string command_for(std::string_view call) try {
    const traced_call traced{call};
    const driver& owner = driver_of_each_operation()[&read_name(traced.op(), names::operations) - names::operations];
    return text("--", owner.name, " --reset --engine=", traced.option("engine"),
                " --threads=", traced.option("threads"), ' ', owner.replay(traced));
} catch (const unsupported& reason) { // The library cannot have printed such a call.
    refuse(reason.what());
}

void problem::validate() const {
    static const engine cpu; // Every engine has the same rules for shapes.
    try {
        create(cpu);
    } catch (const error& failure) {
        if (failure.status() == status::invalid_argument)
            refuse(failure.what());
    }
}

std::unique_ptr<contender> problem::contender_on(stream& on, std::string implementation, call_binder binder) const {
    return is_gpu(on.engine()) ? make_gpu_contender(on, operands(), std::move(implementation), std::move(binder))
                               : make_contender(std::move(implementation), std::move(binder));
}

oracle::layout layout_of(const char* name, data_type type, const dims& shape, const std::string& tag,
                         const dims& strides) {
    if (strides.empty())
        return {type, shape, oracle::dense_strides(shape, read_tag(tag, shape.size()))};
    if (strides.size() != shape.size())
        refuse("--strides gives ", strides.size(), " for ", name, ", expected ", shape.size());
    return {type, shape, strides};
}

option type_option(const std::string& name, const std::string& fallback, const std::string& tensor) {
    return {name, fallback, "DT\tType of " + tensor, read_type};
}

option tag_option(const std::string& name, const std::string& tensor) {
    return {name, "any", "TAG\tLayout of " + tensor + ": any, abx, axb, or axes outermost first, such as ba",
            [](const std::string& tag) { read_tag(tag, 0); }};
}

option strides_option(const std::string& form) {
    return {"strides", "", form + "\tStrides such as 128x1, instead of tags; any may be empty",
            [tensors = split(form, ':').size()](const std::string& word) { read_strides(word, tensors); }};
}

option in_place_option() { return {"inplace", "false", "true|false\tThe output overwrites an input", read_bool}; }

option types_option(const std::string& name, const std::string& form, const std::string& tensors) {
    return {name, "f32", text("DT|", form, "\tTypes of ", tensors),
            [count = split(form, ':').size()](const std::string& word) { read_types(word, count); }};
}

option tags_option(const std::string& name, const std::string& form, const std::string& tensors) {
    return {name, "any", text("TAG|", form, "\tLayouts of ", tensors),
            [count = split(form, ':').size()](const std::string& word) {
                read_all(read_each(word, count), [](const std::string& tag) { read_tag(tag, 0); });
            }};
}

option direction_option() {
    return {"dir", "FWD_D", "", [](const std::string& word) {
                if (is_backward(word))
                    skip("primlet has only the forward form");
            }};
}

option minibatch_option() {
    return {"mb", "0", "N\tReplaces the first dimension, unless it is 0",
            [](const std::string& word) { read_integer(word, 0); }};
}

dims with_minibatch(const option_values& values, dims shape) {
    if (const std::int64_t size = values.contains("mb") ? read_integer(values.at("mb")) : 0; size != 0)
        shape[0] = size;
    return shape;
}

dims padded(dims shape, std::size_t rank) {
    while (shape.size() < rank)
        shape.push_back(1);
    return shape;
}

std::array<oracle::layout, 2> src_and_dst(const option_values& values, const dims& src_shape, const dims& dst_shape) {
    const std::vector<dims> strides = read_strides(values.at("strides"), 2);
    const std::string& dst_tag = values.at(values.at("dtag") == "any" ? "stag" : "dtag");
    return {layout_of("src", read_type(values.at("sdt")), src_shape, values.at("stag"), strides[0]),
            layout_of("dst", read_type(values.at("ddt")), dst_shape, dst_tag, strides[1])};
}

double bytes_of(const std::vector<operand>& operands) {
    double total = 0;
    for (const operand& each : operands) {
        const oracle::layout& tensor = each.arrangement;
        total +=
            std::min(static_cast<double>(oracle::element_count(tensor.shape)) * oracle::bytes_per_element(tensor.type),
                     tensor.span_bytes());
    }
    return total;
}

} // namespace primlet::perf
