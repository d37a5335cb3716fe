//! PopXL's groupings, Megatron's rank generator, and device meshes.

use anyhow::{Context, Result};
use replica_group::compat::popxl;
use replica_group::{Grouping, Mesh, Refinement};
use serde_json::{Value, json};

use crate::input::{self, Fields};

fn describe(grouping: &Grouping) -> Value {
    json!({
        "assignment": grouping.assignment(),
        "group_size": grouping.group_size(),
        "num_groups": grouping.num_groups(),
        "stride": grouping.stride(),
    })
}

fn describe_refinement(refinement: &Refinement) -> Value {
    let mut result = describe(&refinement.grouping);
    result["to_device_map"] = json!(refinement.to_device_map);
    result["to_host_map"] = json!(refinement.to_host_map);
    result
}

/// The grouping of the input's `assignment`.
fn assigned(input: &Value) -> Result<Grouping> {
    let assignment = input.ints("assignment")?;
    let world_size = input.int_or("n", assignment.len())?;
    Ok(Grouping::from_assignment(world_size, &assignment)?)
}

pub(super) fn strided(input: &Value) -> Result<Value> {
    let grouping = Grouping::strided(
        input.int("n")?,
        input.int_or("stride", 1)?,
        input.maybe_int("group_size")?,
    )?;
    Ok(describe(&grouping))
}

pub(super) fn from_assignment(input: &Value) -> Result<Value> {
    Ok(describe(&assigned(input)?))
}

pub(super) fn transpose(input: &Value) -> Result<Value> {
    let grouping = assigned(input)?;
    let transposed = grouping.transpose();
    let mut result = describe(&transposed);
    result["involution"] = json!(transposed.transpose() == grouping);
    Ok(result)
}

pub(super) fn refinement(input: &Value) -> Result<Value> {
    Ok(describe_refinement(&assigned(input)?.refinement()))
}

pub(super) fn popxl_refinement(input: &Value) -> Result<Value> {
    Ok(describe_refinement(&popxl::refinement(&assigned(input)?)))
}

pub(super) fn megatron(input: &Value) -> Result<Value> {
    let named_sizes = input.field("sizes")?.as_object();
    let mut sizes = Vec::new();
    for (axis, size) in named_sizes.context("`sizes` is not a map")? {
        sizes.push((axis, input::integer(size)?));
    }
    let mesh = Mesh::megatron(input.text("order")?, sizes)?;
    let mesh = mesh.with_offset(input.int_or("rank_offset", 0)?)?;

    // Megatron names several axes at once as "tp-dp".
    let grouping = mesh.along(input.text("token")?.split('-'))?;
    Ok(json!({ "groups": Vec::from_iter(grouping.groups()) }))
}

pub(super) fn mesh(input: &Value) -> Result<Value> {
    let shape = input.ints("shape")?;
    let mesh = Mesh::from_shape(&shape, &input.each("names", input::text)?)?;
    let rank = input.int("rank")?;
    let grouping = mesh.along(input.each("axes", input::text)?)?;
    Ok(json!({
        "groups": Vec::from_iter(grouping.groups()),
        "coords": mesh.coords(rank)?,
        "group": grouping.group_of(rank)?,
        "index_in_group": grouping.index_in_group(rank)?,
    }))
}
