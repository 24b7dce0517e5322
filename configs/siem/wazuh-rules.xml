<!-- /var/ossec/etc/rules/ids-plugin.xml. An incident alerts once, when it opens. -->
<group name="ids,ids-plugin,">
  <rule id="109500" level="0">
    <decoded_as>ids-plugin</decoded_as>
    <description>ids-plugin event</description>
  </rule>
  <rule id="109501" level="5">
    <if_sid>109500</if_sid>
    <field name="ids.state">^open$</field>
    <description>$(alert.signature) from $(src_ip) to $(dest_ip)</description>
  </rule>
  <rule id="109502" level="8">
    <if_sid>109501</if_sid>
    <field name="alert.severity">^2$</field>
    <description>$(alert.signature) from $(src_ip) to $(dest_ip)</description>
  </rule>
  <rule id="109503" level="12">
    <if_sid>109501</if_sid>
    <field name="alert.severity">^1$</field>
    <description>$(alert.signature) from $(src_ip) to $(dest_ip)</description>
  </rule>
  <rule id="109504" level="7">
    <if_sid>109500</if_sid>
    <field name="health.state">^raised$</field>
    <description>ids-plugin on $(host): $(health.message)</description>
  </rule>
</group>
