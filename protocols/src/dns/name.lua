function(input)
    local message, start = input:message(), input:position()
    local labels, size, pointers = {}, 1, 0
    local take = function(count) return input:take(count) end
    while true do
        local length = take(1):byte()
        if length == 0 then break end
        if length >= 192 then
            -- What a pointer leads to lies before the part that holds the pointer.
            local at, limit = (length - 192) * 256 + take(1):byte(), start
            start, pointers = at, pointers + 1
            if pointers > 128 then input:fail("a name has more than 128 pointers") end
            take = function(count)
                at = at + count
                if at > limit then input:fail("a name's pointer does not point backwards") end
                return message:sub(at - count + 1, at)
            end
        elseif length > 63 then
            input:fail("a label is of an unknown type")
        else
            size = size + length + 1
            if size > 255 then input:fail("a name is longer than 255 bytes") end
            labels[#labels + 1] = take(length):gsub('[.\\"();@$]', "\\%0"):gsub("[^!-~]", function(byte)
                return ("\\%03d"):format(byte:byte())
            end)
        end
    end
    return table.concat(labels, ".") .. "."
end
