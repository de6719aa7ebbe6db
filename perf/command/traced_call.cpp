#include "command/traced_call.hpp"

#include "command/words.hpp"
#include "oracle/tensor.hpp"

namespace primlet::perf {
namespace {

/// The fields are NAME, TYPE and, but for a scalar, SHAPE and STRIDES.
traced_tensor read_tensor(const std::vector<std::string>& fields, std::string_view contents) {
    if (fields.size() != 2 && fields.size() != 4)
        refuse("the tensor ", fields[0], " has ", fields.size(), " fields, expected NAME:TYPE[:SHAPE:STRIDES]");
    traced_tensor tensor{fields[1], {}, {}, fields.back() == "packed", std::string{contents}};
    if (fields.size() == 4)
        tensor.shape = read_dims(fields[2]);
    if (fields.size() == 4 && !tensor.is_packed)
        tensor.strides = read_dims(fields[3], -INT64_MAX);
    if (!tensor.is_packed && tensor.strides.size() != tensor.rank())
        refuse("the tensor ", fields[0], " has ", tensor.strides.size(), " strides, expected ", tensor.rank());
    return tensor;
}

} // namespace

std::string dims_word(const dims& values) { return values.empty() ? "1" : oracle::to_text(values); }

dims aligned_right(const dims& values, std::size_t rank, std::int64_t filler) {
    dims result;
    while (result.size() + values.size() < rank)
        result.push_back(filler);
    for (const std::int64_t value : values)
        result.push_back(value);
    return result;
}

std::string traced_tensor::shape_word(std::size_t rank) const { return dims_word(aligned_right(shape, rank, 1)); }

std::string traced_tensor::strides_word(std::size_t rank) const {
    return is_packed ? "" : dims_word(aligned_right(strides, rank, 0));
}

int traced_tensor::mask(std::size_t rank) const {
    const dims sizes = aligned_right(shape, rank, 1);
    int bits = 0;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis)
        bits |= sizes[axis] != 1 ? 1 << axis : 0;
    return bits;
}

traced_call::traced_call(std::string_view words) : op_(take_word(words)) {
    for (std::string_view word = take_word(words); !word.empty(); word = take_word(words)) {
        const std::size_t equals = word.find('=');
        const std::vector<std::string> fields = split(word.substr(0, equals), ':');
        const std::string_view value = equals != std::string_view::npos ? word.substr(equals + 1) : "";
        if (fields.size() == 1 && !value.empty())
            options_[fields[0]] = value;
        else
            tensors_[fields[0]] = read_tensor(fields, value);
    }
}

const traced_tensor* traced_call::find_tensor(const std::string& name) const {
    const auto found = tensors_.find(name);
    return found != tensors_.end() ? &found->second : nullptr;
}

const std::string* traced_call::find_option(const std::string& name) const {
    const auto found = options_.find(name);
    return found != options_.end() ? &found->second : nullptr;
}

const traced_tensor& traced_call::tensor(const std::string& name) const {
    if (!tensors_.contains(name))
        refuse("the call lacks the tensor ", name);
    return tensors_.at(name);
}

const std::string& traced_call::option(const std::string& name) const {
    if (!options_.contains(name))
        refuse("the call lacks the option ", name);
    return options_.at(name);
}

std::string traced_call::types(const std::vector<std::string>& tensors) const {
    std::string joined;
    for (const std::string& name : tensors)
        joined += ':' + tensor(name).type;
    return joined.substr(1);
}

std::string traced_call::strides(const std::vector<std::string>& tensors, std::size_t rank) const {
    std::string joined;
    for (const std::string& name : tensors)
        joined += ':' + (tensors_.contains(name) ? tensors_.at(name).strides_word(rank) : "");
    return joined.substr(1);
}

const char* traced_call::truth(const std::string& name) const { return read_bool(option(name)) ? "true" : "false"; }

const char* traced_call::in_place(const std::string& input, const std::string& output) const {
    return tensor(output).contents == input ? "true" : "false";
}

} // namespace primlet::perf
