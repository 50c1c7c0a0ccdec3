//! The manual keeps up with the code.

use semel_core::error::Code;

#[test]
fn every_error_code_has_its_row() {
    let page = include_str!("../../../../docs/errors.md");
    for code in Code::ALL {
        let row = format!("| `{}` | {} | {} |", code.code(), code.status().as_u16(), code.name());
        assert!(page.contains(&row), "docs/errors.md needs a row that starts with {row}");
    }
}
