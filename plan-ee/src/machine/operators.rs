//! What the operators do. Arithmetic is on 64 bits, and wraps.

use super::Meter;
use crate::wire::code::Operator;
use crate::{BuiltIn, Exception, Value};

pub(super) fn unary(
    operator: Operator,
    operand: &Value,
    meter: &mut Meter,
) -> Result<Value, Exception> {
    let empty = |name| BuiltIn::EmptyList.because(format!("`{name}` of an empty list"));
    Ok(match (operator, operand) {
        (Operator::NEGATE, Value::Int(number)) => Value::Int(number.wrapping_neg()),
        (Operator::NOT_BITS, Value::Int(number)) => Value::Int(!number),
        (Operator::NOT, Value::Bool(truth)) => Value::Bool(!truth),
        (Operator::HEAD, Value::List(list)) => list.split().ok_or_else(|| empty("hd"))?.0.clone(),
        (Operator::TAIL, Value::List(list)) => {
            Value::List(list.split().ok_or_else(|| empty("tl"))?.1.clone())
        }
        (Operator::EXPLODE, Value::String(text)) => {
            meter.allocate_cells(text.len())?;
            Value::list(text.chars().map(Value::Char))?
        }
        (Operator::IMPLODE, Value::List(list)) => {
            meter.visit(operand)?;
            meter.allocate(operand.size() / 2)?;
            let letter = |value: &Value| {
                if let Value::Char(letter) = *value {
                    Ok(letter)
                } else {
                    Err(Exception::mistyped())
                }
            };
            Value::String(list.iter().map(letter).collect::<Result<String, _>>()?.into())
        }
        (Operator::ORD, Value::Char(letter)) => Value::Int(u32::from(*letter).into()),
        (Operator::CHR, Value::Int(number)) => {
            let letter = u32::try_from(*number).ok().and_then(char::from_u32);
            Value::Char(
                letter.ok_or_else(|| {
                    BuiltIn::BadArgument.because(format!("{number} is no character"))
                })?,
            )
        }
        _ => return Err(Exception::mistyped()),
    })
}

pub(super) fn binary(
    operator: Operator,
    left: Value,
    right: Value,
    meter: &mut Meter,
) -> Result<Value, Exception> {
    match (operator, left, right) {
        (Operator::CONS, head, Value::List(tail)) => {
            meter.allocate(0)?;
            tail.cons(head).map(Value::List)
        }
        (Operator::CONCATENATE, Value::String(left), Value::String(right)) => {
            meter.allocate(left.len().saturating_add(right.len()))?;
            Ok(Value::String([left, right].concat().into()))
        }
        (_, Value::Int(left), Value::Int(right)) if operator.0 < Operator::EQUAL.0 => {
            arithmetic(operator, left, right).map(Value::Int)
        }
        (_, left, right) => {
            meter.visit(if left.size() < right.size() { &left } else { &right })?;
            if std::mem::discriminant(&left) != std::mem::discriminant(&right) {
                return Err(Exception::mistyped());
            }
            let order = left.cmp(&right);
            Ok(Value::Bool(match operator {
                Operator::EQUAL => order.is_eq(),
                Operator::UNEQUAL => order.is_ne(),
                Operator::LESS => order.is_lt(),
                Operator::AT_MOST => order.is_le(),
                Operator::GREATER => order.is_gt(),
                Operator::AT_LEAST => order.is_ge(),
                _ => return Err(Exception::mistyped()),
            }))
        }
    }
}

fn arithmetic(operator: Operator, left: i64, right: i64) -> Result<i64, Exception> {
    let shift = || match right {
        ..0 => Err(BuiltIn::BadArgument.because("a shift by a negative number")),
        _ => Ok(u32::try_from(right).unwrap_or(u32::MAX)),
    };
    Ok(match operator {
        Operator::ADD => left.wrapping_add(right),
        Operator::SUBTRACT => left.wrapping_sub(right),
        Operator::MULTIPLY => left.wrapping_mul(right),
        Operator::DIVIDE | Operator::REMAINDER if right == 0 => {
            return Err(BuiltIn::DivByZero.because(""));
        }
        // Only the least integer over -1 overflows.
        Operator::DIVIDE => left.checked_div(right).unwrap_or(left),
        Operator::REMAINDER => left.checked_rem(right).unwrap_or(0),
        Operator::SHIFT_LEFT => left.unbounded_shl(shift()?),
        Operator::SHIFT_RIGHT => left.unbounded_shr(shift()?),
        Operator::AND_BITS => left & right,
        Operator::OR_BITS => left | right,
        Operator::XOR_BITS => left ^ right,
        _ => return Err(Exception::mistyped()),
    })
}
