#include "drivers/groups.hpp"

#include "oracle/tensor.hpp"

namespace primlet::perf {
namespace {

constexpr std::int64_t most_groups = 1 << 16;

} // namespace

void check_grouped(const std::string& word) {
    if (word.empty())
        return;
    const std::vector<std::string> fields = split(word, ':');
    if (fields.size() < 3 || fields.size() > 4)
        refuse("got '", word, "', expected an axis, a count and the sizes, as in 0:2:8+24");
    const std::int64_t axis = read_integer(fields[0], 0);
    const std::int64_t count = read_integer(fields[1], 0, most_groups);
    if (fields.size() == 4)
        read_integer(fields[3], 0);
    if (is_one_of(split(fields[2], '.')[0], "hot decode"))
        skip("of the profiles of grouped sizes, primlet-perf has only balanced");
    if (fields[2] != "balanced") {
        const std::vector<std::string> sizes = split_entries(fields[2]);
        for (const std::string& size : sizes)
            read_integer(size, 0, INT32_MAX);
        if (std::ssize(sizes) != count)
            refuse("got ", sizes.size(), " sizes, expected ", count);
    }
    if (axis != 0)
        skip("primlet's matmul is grouped only over M");
}

row_groups::row_groups(const std::string& word, const std::vector<dims>& shapes) {
    const std::vector<std::string> fields = split(word, ':');
    const std::int64_t count = read_integer(fields[1]);
    if (shapes.size() != 2 || shapes[0].size() != 2 || shapes[1].size() != 3 || shapes[1][0] != count)
        refuse("expected the shapes MxK:", count, "xKxN for ", count, " groups");
    const std::int64_t rows = shapes[0][0];
    dst_shape_ = {rows, shapes[1][2]};
    const std::vector<std::string> given = split_entries(fields[2]);
    std::int64_t total = 0;
    for (std::int64_t group = 0; group < count; ++group)
        total += sizes_.emplace_back(fields[2] == "balanced" ? rows / count + (group < rows % count ? 1 : 0)
                                                             : read_integer(given[group]));
    if (total != rows)
        refuse("the groups have ", total, " rows, expected src's ", rows);
}

double row_groups::empty_share() const {
    const auto empty = static_cast<double>(std::ranges::count(sizes_, 0));
    return empty / std::max(static_cast<double>(sizes_.size()), 1.0);
}

grouped_matmul::desc row_groups::added_to(const matmul::desc& desc) const {
    return {.src = desc.src,
            .weights = desc.weights,
            .group_sizes = {s64, {std::ssize(sizes_)}},
            .bias = desc.bias,
            .dst = desc.dst,
            .post_ops = desc.post_ops,
            .src_quantization = desc.src_quantization,
            .weights_quantization = desc.weights_quantization,
            .dst_quantization = desc.dst_quantization,
            .quantize_src = desc.quantize_src,
            .math = desc.math};
}

grouped_matmul::args row_groups::added_to(const matmul::args& args) const {
    return {.src = args.src,
            .weights = args.weights,
            .group_sizes = view(sizes_, {std::ssize(sizes_)}),
            .bias = args.bias,
            .dst = args.dst,
            .post_ops = args.post_ops,
            .src_quantization = args.src_quantization,
            .weights_quantization = args.weights_quantization,
            .dst_quantization = args.dst_quantization};
}

std::string replay_groups(const traced_call& call) {
    const traced_tensor& sizes = call.tensor("group_sizes");
    std::string joined = sizes.contents;
    std::ranges::replace(joined, 'x', '+');
    return text(" --grouped=0:", sizes.shape_word(), ':', joined);
}

} // namespace primlet::perf
