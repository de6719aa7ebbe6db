#include "oracle/gather.hpp"
#include "drivers/driver.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

class gather_problem final : public plain_problem<gather> {
public:
    gather_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/) {
        if (given.shapes.size() != 2 || given.shapes[0].size() + given.shapes[1].size() > PRIMLET_MAX_RANK + 1)
            refuse("expected the shapes of a table and of its indices, as in 30522x384:8x128");
        const std::vector<data_type> types = read_types(values.at("dt"), 2);
        const dims& table = given.shapes[0];
        dims shape = given.shapes[1];
        if (table[0] == 0 && oracle::element_count(shape) > 0)
            refuse("the table has no rows to gather");
        desc_ = {.table = {types[0], table}, .indices = {read_type(values.at("index-dt")), shape}, .dst = types[1]};
        for (std::size_t axis = 1; axis < table.size(); ++axis)
            shape.push_back(table[axis]);
        operands_ = {{"table", layout_of("the table", types[0], table, values.at("tag"),
                                         read_strides(values.at("strides"), 1)[0])},
                     {"src", {desc_.indices.type(), desc_.indices.shape()}},
                     {"dst", {types[1], shape}, true}};
    }

    [[nodiscard]] workload cost() const override {
        const oracle::layout rows_read{desc_.table.type(), operands_.back().arrangement.shape};
        return {.bytes = bytes_of({{"", rows_read}, operands_[1], operands_[2]}), .copies = true};
    }

    void fill(const tensor_set& tensors) const override {
        tensors.at("table").fill_typical(1);
        tensors.at("src").fill_uniform(2, 0, static_cast<double>(desc_.table.shape()[0] - 1));
        tensors.at("dst").poison();
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_gather(arguments(tensors), thorough ? 5e5 : 5e4);
    }

    [[nodiscard]] nlohmann::json describe() const override { return {{"op", "gather"}}; }

private:
    [[nodiscard]] gather::args arguments(const tensor_set& tensors) const override {
        return {
            .table = tensors.at("table").view(), .indices = tensors.at("src").view(), .dst = tensors.at("dst").view()};
    }
};

std::string replay(const traced_call& call) {
    return text("--dt=", call.types({"table", "dst"}), " --index-dt=", call.types({"indices"}),
                " --strides=", call.strides({"table"}), ' ', call.tensor("table").shape_word(), ':',
                call.tensor("indices").shape_word());
}

} // namespace

driver gather_driver() {
    return {"gather",
            "TABLE:INDICES",
            {types_option("dt", "T:D", "the table and dst"), type_option("index-dt", "s32", "the indices"),
             tag_option("tag", "the table"), strides_option("T")},
            make_problem<gather_problem>,
            replay};
}

} // namespace primlet::perf
