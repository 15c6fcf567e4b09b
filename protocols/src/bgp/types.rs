//! The fields whose size is not a whole number of anything that a spec can name.

use core::fmt;
use core::net::{IpAddr, Ipv4Addr};
use core::num::TryFromIntError;

use mpl_runtime::reflect::Entropy;
use mpl_runtime::{BuildErrorKind, Cause, Custom, ErrorKind, Reader, Writer};

/// An address prefix, of which only the bytes that count are sent (RFC 4271 section 4.3). In a
/// spec, the argument says whether it is of IPv6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Prefix {
    /// The address.
    pub address: IpAddr,
    /// The bits of it that count.
    pub length: u8,
}

impl Prefix {
    const TOO_LONG: &'static str = "a prefix is longer than its address";
}

impl Default for Prefix {
    fn default() -> Self {
        Self { address: Ipv4Addr::UNSPECIFIED.into(), length: 0 }
    }
}

impl<'a> Custom<'a> for Prefix {
    type Args = (bool,);
    const LUA: Option<&'static str> = Some(
        "function(input, is_ipv6)
            local length, size = input:byte(), is_ipv6 == 1 and 16 or 4
            if length > size * 8 then input:fail('a prefix is longer than its address') end
            local address = ByteArray.new(input:take(math.ceil(length / 8)), true)
            address:set_size(size)
            local parts = {}
            for at = 0, size - 1, size == 4 and 1 or 2 do
                local high = address:get_index(at)
                parts[#parts + 1] = size == 4 and high or ('%x'):format(high * 256 + address:get_index(at + 1))
            end
            return table.concat(parts, size == 4 and '.' or ':') .. '/' .. length
        end",
    );

    fn read(reader: &mut Reader<'a>, (is_ipv6,): (bool,)) -> Result<Self, ErrorKind> {
        fn octets<const N: usize>(reader: &mut Reader<'_>, bits: u8) -> Result<[u8; N], ErrorKind> {
            let mut octets = [0; N];
            let sent = octets.get_mut(..bits.div_ceil(8).into());
            let sent = sent.ok_or(Cause::Invalid(Prefix::TOO_LONG))?;
            sent.copy_from_slice(reader.take(sent.len())?);
            Ok(octets)
        }
        let length = reader.byte()?;
        let address = if is_ipv6 {
            octets::<16>(reader, length)?.into()
        } else {
            octets::<4>(reader, length)?.into()
        };
        Ok(Self { address, length })
    }

    fn write(&self, writer: &mut Writer<'_>, (is_ipv6,): (bool,)) -> Result<(), BuildErrorKind> {
        let octets: &[u8] = match self.address {
            IpAddr::V4(address) if !is_ipv6 => &address.octets(),
            IpAddr::V6(address) if is_ipv6 => &address.octets(),
            _ => return Err(BuildErrorKind::Invalid("the prefix is of the other address family")),
        };
        let split = octets.split_at_checked(self.length.div_ceil(8).into());
        let (sent, dropped) = split.ok_or(BuildErrorKind::Invalid(Self::TOO_LONG))?;
        if dropped.iter().any(|byte| *byte != 0) {
            return Err(BuildErrorKind::Invalid("the address has bits set beyond its prefix"));
        }
        writer.put_bytes(&[self.length]);
        writer.put_bytes(sent);
        Ok(())
    }

    fn write_text(
        text: &str,
        writer: &mut Writer<'_>,
        args: (bool,),
    ) -> Result<(), BuildErrorKind> {
        let prefix = text.split_once('/').and_then(|(address, length)| {
            Some(Self { address: address.parse().ok()?, length: length.parse().ok()? })
        });
        prefix
            .ok_or(BuildErrorKind::Invalid("expected a prefix, as in 192.0.2.0/24"))?
            .write(writer, args)
    }

    fn generate(entropy: &mut dyn Entropy, writer: &mut Writer<'_>, (is_ipv6,): (bool,)) {
        writer.put_bytes(&[if is_ipv6 { entropy.byte() % 129 } else { entropy.byte() % 33 }]);
        writer.put_bytes(&[(); 16].map(|()| entropy.byte()));
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.length)
    }
}

/// The length of an attribute. In a spec, the argument says whether it has two bytes or one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AttributeLength(pub u16);

impl<'a> Custom<'a> for AttributeLength {
    type Args = (bool,);
    const LUA: Option<&'static str> = Some(
        "function(input, extended) return (extended == 1 and input:byte() * 256 or 0) + input:byte() end",
    );

    fn read(reader: &mut Reader<'a>, (extended,): (bool,)) -> Result<Self, ErrorKind> {
        Ok(Self(if extended {
            u16::from_be_bytes(*reader.array()?)
        } else {
            reader.byte()?.into()
        }))
    }

    fn write(&self, writer: &mut Writer<'_>, (extended,): (bool,)) -> Result<(), BuildErrorKind> {
        match self.0.to_be_bytes() {
            both if extended => writer.put_bytes(&both),
            [0, low] => writer.put_bytes(&[low]),
            _ => return Err(BuildErrorKind::OutOfRange),
        }
        Ok(())
    }
}

impl From<AttributeLength> for u64 {
    fn from(length: AttributeLength) -> Self {
        length.0.into()
    }
}

impl TryFrom<u64> for AttributeLength {
    type Error = TryFromIntError;

    fn try_from(length: u64) -> Result<Self, TryFromIntError> {
        length.try_into().map(Self)
    }
}

impl fmt::Display for AttributeLength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
