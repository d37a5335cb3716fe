//! replica-group's ops.

use anyhow::{Context, Result};
use replica_group::compat::popxl;
use replica_group::{Grouping, Mesh};
use serde_json::{Value, json};

use crate::json::{self, Fields};

fn describe(grouping: &Grouping) -> Value {
    json!({ "assignment": grouping.assignment(), "group_size": grouping.group_size(), "num_groups": grouping.num_groups(), "stride": grouping.stride() })
}

pub(crate) fn strided(input: &Value) -> Result<Value> {
    Ok(describe(&Grouping::strided(
        input.int("n")?,
        input.maybe_int("stride")?.unwrap_or(1),
        input.maybe_int("group_size")?,
    )?))
}

pub(crate) fn assigned(op: &str, input: &Value) -> Result<Value> {
    let assignment = input.ints("assignment")?;
    let grouping = Grouping::from_assignment(
        input.maybe_int("n")?.unwrap_or(assignment.len()),
        &assignment,
    )?;
    let refinement = match op {
        "from_assignment" => return Ok(describe(&grouping)),
        "transpose" => {
            let mut result = describe(&grouping.transpose());
            result["involution"] = json!(grouping.transpose().transpose() == grouping);
            return Ok(result);
        }
        "const_refinement" => grouping.refinement(),
        _ => popxl::refinement(&grouping),
    };
    let mut result = describe(&refinement.grouping);
    (result["to_device_map"], result["to_host_map"]) = (
        json!(refinement.to_device_map),
        json!(refinement.to_host_map),
    );
    Ok(result)
}

pub(crate) fn megatron(input: &Value) -> Result<Value> {
    let sizes = input
        .field("sizes")?
        .as_object()
        .context("`sizes` is not a map")?;
    let sizes: Vec<(&String, usize)> = sizes
        .iter()
        .map(|(name, size)| Ok((name, json::integer(size)?)))
        .collect::<Result<_>>()?;
    let mesh = Mesh::megatron(input.text("order")?, sizes)?
        .with_offset(input.maybe_int("rank_offset")?.unwrap_or(0))?;
    Ok(json!({ "groups": Vec::from_iter(mesh.along(input.text("token")?.split('-'))?.groups()) }))
}

pub(crate) fn mesh(input: &Value) -> Result<Value> {
    let names = |field| {
        input
            .list(field)?
            .iter()
            .map(json::text)
            .collect::<Result<Vec<_>>>()
    };
    let (mesh, rank) = (
        Mesh::from_shape(&input.ints("shape")?, &names("names")?)?,
        input.int("rank")?,
    );
    let grouping = mesh.along(names("axes")?)?;
    Ok(json!({
        "groups": Vec::from_iter(grouping.groups()),
        "coords": mesh.coords(rank)?,
        "group": grouping.group_of(rank)?,
        "index_in_group": grouping.index_in_group(rank)?,
    }))
}
