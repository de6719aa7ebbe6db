#include "drivers/quantization.hpp"

#include <cctype>

namespace primlet::perf {
namespace {

struct entry {
    std::string tensor;
    std::string policy;
    std::optional<double> common{};
    std::optional<data_type> type{};
    dims last_groups{};
};

std::string read_tensor(const std::string& word) {
    if (word.starts_with("msrc"))
        return text("msrc", read_integer(word.substr(4), 0));
    read_choice(word, "src src0 src1 wei dst wei_up wei_down attr_post_op_dw_wei attr_post_op_dw_dst");
    return word == "src0" ? "src" : word;
}

/// benchdnn wants a value after a mask of 0, as in wei:0:2. A trace has the type there, and leaves the value open.
entry read_entry(const std::string& word) {
    const std::vector<std::string> fields = split(word, ':');
    const bool is_common = fields.size() > 1 && is_one_of(lower_case(fields[1]), "common host_scalar");
    const bool has_value = fields.size() > 2 && (is_common || fields[1] == "0") &&
                           std::isalpha(static_cast<unsigned char>(fields[2][0])) == 0;
    const std::size_t type_field = has_value ? 3 : 2;
    if (fields.size() < (is_common ? 3U : 2U) || fields.size() > type_field + 2)
        refuse("got '", word, "', expected ARG:common:VALUE or ARG:MASK[:DT[:GROUPS]] for src, wei or dst");
    entry result{read_tensor(fields[0]), fields[1]};
    if (has_value)
        result.common = read_real(fields[2]);
    if (fields.size() > type_field + 1)
        result.last_groups = read_dims(fields[type_field + 1], 1);
    read_policy(result.policy, 0, channel_axis::second);
    if (fields.size() > type_field)
        result.type = read_type(fields[type_field]);
    return result;
}

std::vector<entry> read_entries(const std::string& word) {
    std::vector<entry> entries;
    read_all(split_entries(word), [&](const std::string& each) { entries.push_back(read_entry(each)); });
    return entries;
}

/// The scales or the zero points of one tensor.
struct quantization_values {
    tensor_desc desc{};
    dims groups{};
    std::optional<double> common{};
};

quantization_values values_of(const entry& given, const dims& shape, data_type usual_type, channel_axis channels) {
    const dims& last_groups = given.last_groups;
    if (last_groups.size() > shape.size())
        refuse("got the groups ", oracle::to_text(last_groups), ", expected at most ", shape.size(), " of them");
    dims grid = shape;
    dims groups = masked_shape(shape, 0);
    for (std::size_t axis = shape.size() - last_groups.size(); axis < shape.size(); ++axis) {
        groups[axis] = last_groups[axis + last_groups.size() - shape.size()];
        grid[axis] = shape[axis] / groups[axis] + (shape[axis] % groups[axis] != 0 ? 1 : 0);
    }
    const std::int64_t mask = read_policy(given.policy, shape.size(), channels);
    return {{given.type.value_or(usual_type), masked_shape(grid, mask)}, groups, given.common};
}

/// The last entry of an option that names this operand.
std::optional<entry> entry_for(const std::string& word, const std::string& tensor) {
    std::optional<entry> found;
    for (const entry& each : read_entries(word))
        if (each.tensor == (tensor.starts_with("weights") ? "wei" + tensor.substr(7) : tensor))
            found = each;
    return found;
}

/// oneDNN's weights have their output channels on axis 0, or on axes 0 and 1 if they have groups.
bool is_per_channel(const entry& given) {
    const std::int64_t mask = read_policy(given.policy, 5, channel_axis::second);
    const bool of_outputs = given.tensor == "wei" ? lower_case(given.policy) == "per_oc" || mask == 1 || mask == 3
                                                  : given.tensor == "dst" && mask == 2;
    if (!given.last_groups.empty() || (mask != 0 && !of_outputs))
        skip("primlet's convolutions take one scale and one zero point for src, and for the weights and dst at most "
             "one for each output channel");
    return mask != 0;
}

/// `describe` gives what follows a tensor's name in its entry.
template <class Describe>
std::string replay_entries(const traced_call& call, Describe describe) {
    std::string options;
    for (const auto& [flag, suffix] :
         {std::pair{"scales", "_scales"}, {"zero-points", "_zero_points"}, {"offsets", "_offsets"}}) {
        std::string entries;
        for (const std::string owner : {"src", "weights", "down_weights", "dst"})
            if (const traced_tensor* const values = call.find_tensor(owner + suffix))
                entries += text(entries.empty() ? "" : "+", owner == "down_weights" ? "wei_down" : owner.substr(0, 3),
                                ':', describe(owner, *values));
        if (!entries.empty())
            options += text(" --attr-", flag, '=', entries);
    }
    return options;
}

} // namespace

void check_quantization(const std::string& word) { read_entries(word); }

quantization_operands::quantization_operands(const option_values& values, std::string_view tensors,
                                             channel_axis channels)
    : channels_(channels) {
    for (const char* name : {"attr-scales", "attr-zero-points"})
        for (const entry& each : read_entries(values.at(name)))
            if (!is_one_of(each.tensor, tensors))
                skip("primlet does not support --", name, " for ", each.tensor, " here");
}

quantization quantization_operands::read(const option_values& values, const std::string& tensor,
                                         std::vector<operand>& operands) {
    const dims shape = std::ranges::find(operands, tensor, &operand::name)->arrangement.shape;
    dims groups = masked_shape(shape, 0);
    dims varies = groups;
    const auto read_one = [&](const char* option_name, const std::string& name, data_type usual_type) {
        const std::optional<entry> named =
            values.contains(option_name) ? entry_for(values.at(option_name), tensor) : std::nullopt;
        if (!named)
            return tensor_desc{};
        const quantization_values given = values_of(*named, shape, usual_type, channels_);
        operands.push_back({name, {given.desc.type(), given.desc.shape()}});
        if (given.common)
            common_[name] = *given.common;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (given.desc.shape()[axis] == 1 && (given.groups[axis] == 1 || varies[axis] != 1))
                continue;
            if (varies[axis] != 1 && groups[axis] != given.groups[axis])
                skip("primlet's scales, zero points and offsets share their groups");
            groups[axis] = given.groups[axis];
            varies[axis] = given.desc.shape()[axis];
        }
        return given.desc;
    };
    const tensor_desc scales = read_one("attr-scales", tensor + "_scales", f32);
    const tensor_desc zero_points = read_one("attr-zero-points", tensor + "_zero_points", s32);
    const tensor_desc offsets = read_one("attr-offsets", tensor + "_offsets", f32);
    return {scales, zero_points, scales || zero_points || offsets ? groups : dims{}, offsets};
}

quantization quantization_operands::read_for_channels(const option_values& values, const std::string& tensor,
                                                      std::int64_t channels, std::vector<operand>& operands) {
    const auto read_one = [&](const char* option_name, const std::string& name, data_type usual_type) {
        const std::optional<entry> given = entry_for(values.at(option_name), tensor);
        if (!given)
            return tensor_desc{};
        const tensor_desc desc{given->type.value_or(usual_type), is_per_channel(*given) ? dims{channels} : dims{}};
        operands.push_back({name, {desc.type(), desc.shape()}});
        if (given->common)
            common_[name] = *given->common;
        return desc;
    };
    return {read_one("attr-scales", tensor + "_scales", f32),
            read_one("attr-zero-points", tensor + "_zero_points", s32)};
}

bool quantization_operands::fill(const std::string& name, const oracle::host_tensor& tensor, std::uint64_t seed) const {
    if (common_.contains(name))
        tensor.fill_uniform(0, common_.at(name), common_.at(name));
    else if (name.ends_with("_scales"))
        tensor.fill_uniform(seed, 0.25, 4);
    else if (name.ends_with("_zero_points"))
        tensor.fill_uniform(seed, 0, 9);
    else if (name.ends_with("_offsets"))
        tensor.fill_uniform(seed, -16, 4);
    else
        return false;
    return true;
}

std::string replay_quantization(const traced_call& call, std::size_t rank) {
    return replay_entries(call, [&](const std::string& owner, const traced_tensor& values) {
        const std::string* const groups = call.find_option(owner + "_groups");
        const std::size_t own_rank = std::max(rank, call.tensor(owner).rank());
        return text(values.mask(own_rank), ':', values.type, ':',
                    dims_word(aligned_right(groups != nullptr ? read_dims(*groups) : dims{}, own_rank, 1)));
    });
}

std::string replay_channel_quantization(const traced_call& call) {
    return replay_entries(call, [](const std::string& owner, const traced_tensor& values) {
        return text(values.rank() == 0 || owner == "src" ? "0:" : "per_oc:", values.type);
    });
}

} // namespace primlet::perf
