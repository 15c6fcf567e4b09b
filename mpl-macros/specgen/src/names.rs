//! Identifiers: mostly plain, and often one that the language or its generated code also uses.

use crate::Generator;

const FIELDS: &str = "type fn self super crate gen r#match async bytes args at r w f start value \
    tail extent clone fmt default write build size encode read into from eq big little classify \
    remaining offset prefix until when min body length x set_x x_mut x_length x_count x_padding \
    arm0_x f0 c1 v0 u8 usize pseudo outer raw old new change overrides parse header é _x";

const TYPES: &str = "Option Result Some None Ok Err Default Clone Copy Debug Sized From Into Vec \
    Build Packet Error Reader Writer Whole Args View Item A ABuilder AHeader ABody AX AXItem Self \
    DESCRIPTOR SHAPE FORMAT Type Crate X É lower r#Raw A_b";

impl Generator<'_> {
    pub(crate) fn field_name(&mut self) -> String {
        self.name(FIELDS, "n")
    }

    pub(crate) fn type_name(&mut self) -> String {
        self.name(TYPES, "T")
    }

    fn name(&mut self, odd: &str, stem: &str) -> String {
        if self.choose.one_in(4) {
            return self.choose.among(&odd.split_whitespace().collect::<Vec<_>>()).to_owned();
        }
        self.fresh += 1;
        format!("{stem}{}", self.fresh)
    }
}
